"""Fit the three parts of a truth head. Each takes seconds."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ...core.tokens import PAD, UNK
from ...data.judged import Judged
from ...data.trees import Caption
from ...models.base.modeling_base import CaptionModel
from ...models.open_vocab.names import padded_table
from .labels import drafts

_MENTION_EPOCHS, _MENTION_BATCH, _MENTION_DROPOUT = 8, 256, 0.25
_TRUST_STEPS, _TRUST_BATCH = 1000, 512
_WORD_BIAS_SPREAD = 0.5  # of the normal prior on each word's own bias


def _minimise(loss: Callable[[], Tensor], weights: list[Tensor], steps: int, rate: float, decay: float) -> None:
    """The weights are buffers, which take gradients only here."""
    optimizer = torch.optim.AdamW([weight.requires_grad_() for weight in weights], rate, weight_decay=decay)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, steps)
    with torch.enable_grad():
        for _ in range(steps):
            loss().backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
    for weight in weights:
        weight.requires_grad_(False)


def fit_mentions(model: CaptionModel, photos: Tensor, captions: Sequence[Sequence[Caption]]) -> None:
    """Learn which words a photo's captions hold, wherever in them."""
    head, ids, common = model.judge, model.encoder.lexicon.ids, model.config.common_words
    held = [{ids.get(word, UNK) for caption in group for word in caption} for group in captions]
    table = padded_table([[index for index in words if UNK < index < common] for words in held]).to(photos.device)
    counts = torch.bincount(table[table != PAD], minlength=common)
    head.mentions.reset()
    head.prior.copy_(((counts + 0.5) / (len(table) + 1)).logit())

    def loss() -> Tensor:
        rows = torch.randint(len(table), (min(_MENTION_BATCH, len(table)),))
        logits = head.mention_logits(photos[rows], model.encoder, _MENTION_DROPOUT)
        targets = torch.zeros_like(logits).scatter_(1, table[rows], 1.0)
        return F.binary_cross_entropy_with_logits(logits[:, UNK + 1 :], targets[:, UNK + 1 :], reduction="sum") / len(
            rows
        )

    steps = _MENTION_EPOCHS * (1 + len(table) // _MENTION_BATCH)
    _minimise(loss, list(head.mentions.buffers()), steps, rate=4e-3, decay=0.1)


@torch.no_grad()
def fit_trust(model: CaptionModel, judged: Sequence[Judged]) -> dict[str, Any]:
    """Learn from the labels of the model's own words and keywords, and say how many there were."""
    head, lexicon, photos = model.judge, model.encoder.lexicon, iter(judged)
    words: list[tuple[Tensor, Tensor, bool]] = []
    names: list[tuple[Tensor, Tensor, bool]] = []
    for memory, decoded in drafts(model, [photo.image for photo in judged]):
        assert memory.candidates is not None
        mentions = head.mention_logits(memory.candidates.photos, model.encoder)
        features, is_known = head.word_features(decoded, memory.candidates, mentions, model.encoder)
        scored, name_features = head.name_features(decoded.sequences, memory.candidates, mentions, model.encoder)
        for row, ids in enumerate(decoded.sequences):
            photo = next(photos)
            labels = photo.labels_of(lexicon.text(ids.tolist()).split())
            words += [(features[row, at], ids[at], label) for at, label in labels.items() if is_known[row, at]]
            for at, name in enumerate(scored[row]):
                if (is_true := photo.keywords.get(lexicon.names[name][0])) is not None:
                    names.append((name_features[row, at], name, is_true))

    def bias_penalty() -> Tensor:
        return (head.word_bias / _WORD_BIAS_SPREAD).square().sum() / (2 * len(words))

    head.words.reset()
    head.names.reset()
    head.word_bias.zero_()
    _fit_labels(head.word_logits, words, [*head.words.buffers(), head.word_bias], bias_penalty)
    _fit_labels(lambda features, _: head.names(features)[:, 0], names, list(head.names.buffers()), lambda: 0.0)
    return {"photos": len(judged), "words": len(words), "keywords": len(names)}


def _fit_labels(
    logits: Callable[[Tensor, Tensor], Tensor],
    labelled: list[tuple[Tensor, Tensor, bool]],
    weights: list[Tensor],
    penalty: Callable[[], Tensor | float],
) -> None:
    if not labelled:
        return
    features = torch.stack([each for each, _, _ in labelled])
    ids = torch.stack([each for _, each, _ in labelled])
    targets = features.new_tensor([each for _, _, each in labelled])

    def loss() -> Tensor:
        rows = torch.randint(len(targets), (min(_TRUST_BATCH, len(targets)),))
        return F.binary_cross_entropy_with_logits(logits(features[rows], ids[rows]), targets[rows]) + penalty()

    _minimise(loss, weights, min(_TRUST_STEPS, 3 * len(targets)), rate=1e-2, decay=0.1)

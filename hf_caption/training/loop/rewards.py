"""The reward of self-critical training."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ...core.tokens import EOS, PAD, SPECIAL_TOKENS
from ...metrics.cider import Cider, Texts, token_hash
from ...metrics.fluency import dangles, repeats, slips
from ...metrics.tokenizer import tokenize
from ...metrics.truth import coco_objects
from ..examples import Example
from ..recipe import Stage

_END = SPECIAL_TOKENS[EOS]
_word_tokens = lru_cache(maxsize=1 << 17)(tokenize)


def _references(example: Example) -> list[list[str]]:
    return [[*(token for word in caption for token in _word_tokens(word)), _END] for caption in example.captions]


class Targets(NamedTuple):
    """What the reward needs to know of a batch's examples."""

    references: Texts
    weights: Tensor  # (images,)
    objects: list[set[str]]  # those that each image's captions mention


class Reward(nn.Module):
    """CIDEr-D against an example's captions, with the end token counted as a word.

    The stage's penalties are taken off it: for faults, for runs of words that no caption holds, and for
    objects that none of the image's captions mentions.
    """

    hashes: Tensor

    def __init__(self, vocabulary: Sequence[str], stage: Stage, examples: Sequence[Example]) -> None:
        super().__init__()
        self.stage = stage
        self.cider = Cider(map(_references, {id(example): example for example in examples}.values())).float()
        self.tokens = [_word_tokens(word) for word in vocabulary]
        self.tokens[PAD], self.tokens[EOS] = [], [_END]
        width = max(map(len, self.tokens))
        hashes = [[*map(token_hash, tokens), *[0] * (width - len(tokens))] for tokens in self.tokens]
        self.register_buffer("hashes", torch.tensor(hashes), persistent=False)

    def targets(self, examples: Sequence[Example]) -> Targets:
        objects: list[set[str]] = [set() for _ in examples]
        if self.stage.invention_penalty:
            for found, example in zip(objects, examples, strict=True):
                found.update(*(coco_objects().mentioned(" ".join(caption)) for caption in example.captions))
        weights = torch.tensor([example.weight for example in examples])
        return Targets(Texts.of([_references(example) for example in examples]), weights, objects)

    def forward(self, samples: Tensor, targets: Targets) -> Tensor:
        """From word ids of shape (images, samples, positions) to (images, samples), on the samples' device."""
        stage, texts = self.stage, Texts.of_table(self.hashes[samples].flatten(2))
        rewards = targets.weights[:, None] * self.cider(texts, targets.references)
        if stage.novelty_penalty:
            rewards -= stage.novelty_penalty * self.cider.novel_runs(texts).view_as(rewards)
        if stage.fault_penalty or stage.slip_penalty or stage.invention_penalty:
            by_image = zip(samples.tolist(), targets.objects, strict=True)  # only here does the host wait
            rewards -= rewards.new_tensor([self._penalties(*image) for image in by_image])
        return rewards

    def _penalties(self, samples: list[list[int]], objects: set[str]) -> list[float]:
        """The penalties that are rules of English, for one image's samples."""
        captions = [tuple(token for index in ids if index != EOS for token in self.tokens[index]) for ids in samples]
        penalties = {words: self._penalty(words, objects) for words in set(captions)}
        return [penalties[words] for words in captions]

    def _penalty(self, words: Sequence[str], objects: set[str]) -> float:
        stage = self.stage
        penalty = stage.fault_penalty * (repeats(words) + dangles(words))
        if stage.slip_penalty:
            penalty += stage.slip_penalty * slips(words)
        if stage.invention_penalty:
            penalty += stage.invention_penalty * len(coco_objects().mentioned(" ".join(words)) - objects)
        return penalty

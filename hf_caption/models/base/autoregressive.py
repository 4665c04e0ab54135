"""What the families that write a word at a time share: the loss, search and rollouts."""

from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F

from ...core.tokens import BOS, PAD
from ..generation.decoding import SearchOptions, search
from ..generation.parallel import choose_words
from ..open_vocab.spelling import per_word
from ..open_vocab.truth import scored_tokens
from ..parts.memory import Candidates, Memory
from ..parts.outputs import CaptionOutput, Decoded, Rollout
from .modeling_base import CaptionModel


class AutoregressiveModel(CaptionModel):
    """A family adds `start`, `states` and `reorder`."""

    options_class: ClassVar[type[SearchOptions]] = SearchOptions
    has_scheduled_sampling = True

    def start(self, memory: Memory) -> Any:
        """A cache that holds what is worked out once from the images, and no text yet."""
        raise NotImplementedError

    def states(self, tokens: Tensor, cache: Any, start: int = 0, mask: Tensor | None = None) -> Tensor:
        """The states of a whole prefix, or of the one token at `start` when the cache holds the rest.

        Where `mask` is false, the states mean nothing.
        """
        raise NotImplementedError

    def reorder(self, cache: Any, rows: Tensor) -> None:
        """Make row i of the cache's text what row `rows[i]` was."""
        raise NotImplementedError

    def forward(
        self,
        pixel_values: Tensor | None = None,
        image_features: Tensor | None = None,
        image_attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        output_logits: bool = True,
        scheduled_sampling: float = 0.0,
        *,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        return_dict: bool | None = None,
    ) -> CaptionOutput | tuple:
        """Predict each word of a caption from those before it; without a caption, predict the first word.

        Args:
            labels: Word ids and the end token, padded with 0 or -100: (images * captions an image, positions).
            input_ids, attention_mask: The captions as the processor returns them. The model shifts them itself.
            output_logits: False leaves out `logits`, which a training step does not need.
            scheduled_sampling: The share of input words to replace with samples from a first pass.
        """
        memory = self.encode(pixel_values, image_features, image_attention_mask)
        captions, candidates = self.read_captions(memory, labels, input_ids, attention_mask), memory.candidates
        if captions is None:
            first = torch.full((len(memory.states), 1), BOS, device=memory.states.device)
            logits = self.words.logits(self.states(first, self.start(memory)), candidates)
            return self.as_asked(CaptionOutput(logits=logits), return_dict)

        tokens, targets, _ = captions.with_names(memory, self.config)
        mask = tokens != PAD
        if scheduled_sampling:
            tokens = self._with_own_words(memory, tokens, scheduled_sampling)
        states = self.states(shifted(tokens), self.start(memory), mask=mask)
        loss = None if labels is None else self.word_loss(states, targets, candidates)
        output = CaptionOutput(
            loss=loss,
            logits=self.words.logits(states, candidates) if output_logits else None,
            losses=None if loss is None else {"words": loss},
        )
        return self.as_asked(output, return_dict)

    def _with_own_words(self, memory: Memory, tokens: Tensor, share: float) -> Tensor:
        with self.without_gradients():
            states = self.states(shifted(tokens), self.start(memory))
            replaced = (tokens != PAD) & (torch.rand(tokens.shape, device=tokens.device) < share)
            own, _ = choose_words(self.words.logits(states, memory.candidates, replaced), sample=True)
        return tokens.masked_scatter(replaced, own)

    def _search(self, memory: Memory, options: SearchOptions) -> tuple[Tensor, Tensor]:
        stepper = _Stepper(self, memory, options.use_cache)
        return search(stepper, len(memory.states), options, self.config.max_words, memory.states.device)

    def decode(self, memory: Memory, options: SearchOptions) -> Decoded:
        if (candidates := memory.candidates) is None:
            return Decoded(*self._search(memory, options))
        if options.bad_words_ids:
            memory = memory._replace(candidates=_without(candidates, options.bad_words_ids))
        tokens, scores = self._search(memory, options)
        width = min(options.max_new_tokens or self.config.max_words + 1, self.config.max_words + 1)
        if not self.config.truth_head:
            return Decoded(self.spell(tokens, candidates, width), scores)
        logits = self.words.logits(self.states(shifted(tokens), self.start(memory)), candidates)
        tokens, token_scores = scored_tokens(tokens, logits, candidates.banned)
        word_scores = per_word(token_scores, tokens, candidates, self.config.vocab_size, width)
        return Decoded(self.spell(tokens, candidates, width), scores, word_scores=word_scores)

    def sample_tokens(self, memory: Memory, samples: int) -> dict[str, Rollout]:
        with self.without_gradients():
            tokens, _ = self._search(memory, self.options_class(do_sample=True, num_return_sequences=samples))
        tokens[:, self.config.max_words :] = PAD  # an end that the limit forced was no choice, and earns nothing
        states = self.states(shifted(tokens), self.start(memory), mask=tokens != PAD)
        log_probs = self.words.log_probs(states, tokens, memory.candidates, may_end=True)
        return {"words": Rollout(tokens, log_probs.sum(1))}


def shifted(labels: Tensor) -> Tensor:
    """The inputs from which these labels are predicted."""
    return F.pad(labels[:, :-1], (1, 0), value=BOS)


def _without(candidates: Candidates, phrases: list[list[int]]) -> Candidates:
    """Rule out each name that holds one of these phrases, which a search would not see inside the name's token."""
    lengths, longest = candidates.lengths, candidates.spellings.shape[2]
    for phrase in (phrase for phrase in phrases if 0 < len(phrase) <= longest):
        windows = candidates.spellings.unfold(2, len(phrase), 1)
        lengths = lengths.masked_fill((windows == windows.new_tensor(phrase)).all(3).any(2), 0)
    return candidates._replace(lengths=lengths)


class _Stepper:
    """With no cache, each step redoes the prefix and the image keys, as the BoFiCap paper's baseline does."""

    def __init__(self, model: AutoregressiveModel, memory: Memory, use_cache: bool) -> None:
        self.model, self.memory = model, memory
        self.cache = model.start(memory) if use_cache else None

    def step(self, tokens: Tensor) -> Tensor:
        if self.cache is None:
            states = self.model.states(tokens, self.model.start(self.memory))
        else:
            states = self.model.states(tokens[:, -1:], self.cache, start=tokens.shape[1] - 1)
        return self.model.words.logits(states[:, -1:], self.memory.candidates)[:, 0]

    def reorder(self, rows: Tensor) -> None:
        if self.cache is not None:
            self.model.reorder(self.cache, rows)

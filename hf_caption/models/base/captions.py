"""The captions that `forward` is given, in the one form that every family trains on."""

from typing import NamedTuple

import torch
from torch import Tensor

from ...core.errors import InputError
from ...core.tokens import PAD
from ..open_vocab.spelling import compact, to_tokens
from ..parts.configuration import CaptionConfig
from ..parts.memory import Memory


class Captions(NamedTuple):
    """Each is (rows, positions), and padded with 0. An image's rows lie next to each other."""

    tokens: Tensor
    targets: Tensor  # padding wherever no loss is wanted
    box_starts: Tensor | None = None

    def with_names(self, memory: Memory, config: CaptionConfig) -> "Captions":
        """With each of an image's names as one token, if the vocabulary is open."""
        if memory.candidates is None:
            return self
        tokens, begins = to_tokens(self.tokens, memory.candidates, config.vocab_size)
        targets = torch.where(self.targets == self.tokens, tokens, self.targets)
        width = tokens.shape[1]
        starts = None if self.box_starts is None else compact(self.box_starts, begins, width)
        return Captions(compact(tokens, begins, width), compact(targets, begins, width), starts)


def read_captions(
    config: CaptionConfig, images: int, labels: Tensor | None, input_ids: Tensor | None, attention_mask: Tensor | None
) -> Captions | None:
    """The caption is `input_ids`, or without them `labels`. The loss counts the `labels` that are not -100 or 0."""
    given = labels if input_ids is None else input_ids
    if given is None:
        return None
    if given.ndim != 2 or len(given) % images:
        raise InputError(f"labels must have a row, or equally many rows, for each of the {images} images.")
    if any(other is not None and other.shape != given.shape for other in (labels, attention_mask)):
        raise InputError(f"input_ids, attention_mask and labels must all have one shape, here {tuple(given.shape)}.")
    tokens = given.clamp(min=PAD)
    if attention_mask is not None:
        tokens = tokens.masked_fill(attention_mask == 0, PAD)
    targets = torch.zeros_like(tokens) if labels is None else labels.clamp(min=PAD).masked_fill(tokens == PAD, PAD)
    limit = config.max_words + 1
    if tokens.shape[1] > limit and tokens[:, limit:].any():
        raise InputError(f"labels hold at most {config.max_words} words and the end token: cut them.")
    return Captions(tokens[:, :limit], targets[:, :limit])

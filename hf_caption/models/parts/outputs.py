"""What a model's `forward`, `generate` and rollouts return."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers.utils import ModelOutput


@dataclass
class CaptionOutput(ModelOutput):
    """`loss` is the sum of the named `losses`. `logits` is (captions, positions, vocabulary).

    With an open vocabulary, a name of several words has one position, and each image's names have further logits.
    """

    loss: Tensor | None = None
    logits: Tensor | None = None
    losses: dict[str, Tensor] | None = None
    sa_logits: Tensor | None = None


@dataclass
class GenerateOutput(ModelOutput):
    """Padded token ids, each caption's mean log-probability a token, and for BoFiCap its boxes as text.

    An open vocabulary adds, for each caption: `trust`, the chance that it is true; `review`, true where a person
    should look; the picture's `kinds`; the `keywords`, if they were asked for; and its `phrases`, each with its
    `text` and `trust`.
    """

    sequences: Tensor
    sequences_scores: Tensor | None = None
    boxes: list[str] | None = None
    attentions: Tensor | None = None
    trust: Tensor | None = None
    review: Tensor | None = None
    kinds: list[str] | None = None
    keywords: list[list[str]] | None = None
    phrases: list[list[dict[str, Any]]] | None = None


class Decoded(NamedTuple):
    """Captions before any of them is text, a row each. An image's captions lie next to each other."""

    sequences: Tensor  # word ids
    sequences_scores: Tensor
    box_types: Tensor | None = None
    box_lengths: Tensor | None = None  # in words
    attentions: Tensor | None = None
    pins: list[dict[int, str]] | None = None  # each row's pinned words as they were typed, by their places
    trust: Tensor | None = None
    review: Tensor | None = None
    kinds: Tensor | None = None  # places in KINDS
    keywords: Tensor | None = None  # places in the model's names, and -1 for none

    # For a truth head, and from it.
    word_scores: Tensor | None = None  # (rows, words, 3), as `scored_tokens` gives them
    word_trust: Tensor | None = None  # (rows, words)
    keyword_trust: Tensor | None = None
    description: Tensor | None = None  # places in the model's descriptions
    description_trust: Tensor | None = None

    def row(self, index: int) -> dict[str, Tensor]:
        return {name: value[index] for name, value in self._asdict().items() if value is not None}

    @classmethod
    def joined(cls, rows: list[dict[str, Tensor]]) -> Self:
        """From what `row` gives, padded to one length."""
        columns = {name: [row[name] for row in rows] for name in rows[0]}
        fields: dict[str, Any] = {
            name: pad_sequence(column, batch_first=True) if column[0].ndim else torch.stack(column)
            for name, column in columns.items()
        }
        return cls(**fields)

    def rows(self) -> list[dict[str, Any]]:
        """Each caption's fields as plain numbers and lists."""
        given = {name: value for name, value in self._asdict().items() if value is not None}
        columns = [value if isinstance(value, list) else value.tolist() for value in given.values()]
        return [dict(zip(given, row, strict=True)) for row in zip(*columns, strict=True)]


class Rollout(NamedTuple):
    """Sampled captions for self-critical training. An image's samples lie next to each other."""

    sequences: Tensor  # (images * samples, positions); a caption that is complete ends with the end token
    log_probs: Tensor  # (images * samples,), summed over the caption, with gradients

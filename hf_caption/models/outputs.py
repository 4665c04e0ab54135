"""What a model's `forward`, `generate` and rollouts return."""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor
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
    should look; the picture's `kinds`; and the `keywords`, if they were asked for.
    """

    sequences: Tensor
    sequences_scores: Tensor | None = None
    boxes: list[str] | None = None
    attentions: Tensor | None = None
    trust: Tensor | None = None
    review: Tensor | None = None
    kinds: list[str] | None = None
    keywords: list[list[str]] | None = None


class Decoded(NamedTuple):
    """Captions before any of them is text, a row each. An image's captions lie next to each other."""

    sequences: Tensor  # word ids
    sequences_scores: Tensor
    box_types: Tensor | None = None
    box_lengths: Tensor | None = None  # in words
    attentions: Tensor | None = None
    unknown_words: list[list[str]] | None = None  # the pinned words that each row's unknown tokens stand for
    trust: Tensor | None = None
    review: Tensor | None = None
    kinds: Tensor | None = None  # places in KINDS
    keywords: Tensor | None = None  # places in the model's names, the surest first, and -1 for none


class Rollout(NamedTuple):
    """Sampled captions for self-critical training. An image's samples lie next to each other."""

    sequences: Tensor  # (images * samples, positions); a caption that is complete ends with the end token
    log_probs: Tensor  # (images * samples,), summed over the caption, with gradients

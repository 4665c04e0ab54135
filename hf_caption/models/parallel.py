"""Choosing many words at once, for the families that do not write one word at a time."""

from torch import Tensor
from torch.nn import functional as F

from .configuration import EOS, PAD, UNK
from .decoding import NEVER, draw
from .modeling_base import Rollout


def _words_only(scores: Tensor) -> Tensor:
    scores[..., : UNK + 1] = NEVER
    return scores


def choose_words(logits: Tensor, pinned: Tensor | None = None, sample: bool = False) -> tuple[Tensor, Tensor]:
    """Each position's word, never a special token, and its log-probability. A pinned word is certain."""
    log_probs = _words_only(logits.float().log_softmax(-1))
    if sample:
        words = draw(log_probs)[..., 0]
        scores = log_probs.gather(-1, words[..., None])[..., 0]
    else:
        scores, words = log_probs.max(-1)
    return (words, scores) if pinned is None else (words.where(pinned == PAD, pinned), scores * (pinned == PAD))


def mean_scores(scores: Tensor, real: Tensor) -> Tensor:
    return (scores * real).sum(1) / real.sum(1)


def with_end(words: Tensor) -> Tensor:
    return F.pad(words, (0, 1)).scatter(1, (words != PAD).sum(1, keepdim=True), EOS)


def sample_in_parallel(logits: Tensor, real: Tensor, samples: int) -> Rollout:
    """Positions are independent, so all of an image's samples come from one pass."""
    log_probs = _words_only(logits.float()).log_softmax(-1)  # as `Words.log_probs` explains
    words = draw(log_probs.detach(), samples)  # (images, positions, samples)
    chosen = log_probs.gather(2, words) * real[..., None]
    return Rollout(with_end((words * real[..., None]).mT.flatten(0, 1)), chosen.sum(1).flatten())

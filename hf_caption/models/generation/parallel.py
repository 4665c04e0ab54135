"""Choosing many words at once, for the families that do not write one word at a time."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from ...core.tokens import EOS, PAD, UNK
from ..parts.outputs import Rollout
from ..parts.words import NEVER
from .decoding import draw

_MENDING_ROUNDS = 3
_UNLIKELY = 0.1  # a word with less than this share of the best one's probability


def _words_only(scores: Tensor) -> Tensor:
    is_special = torch.arange(scores.shape[-1], device=scores.device) <= UNK
    return scores.masked_fill(is_special, NEVER)


def _with_pins(words: Tensor, scores: Tensor, pinned: Tensor | None) -> tuple[Tensor, Tensor]:
    """A pinned word is certain."""
    return (words, scores) if pinned is None else (words.where(pinned == PAD, pinned), scores * (pinned == PAD))


def choose_words(logits: Tensor, pinned: Tensor | None = None, sample: bool = False) -> tuple[Tensor, Tensor]:
    """Each position's word, never a special token, and its log-probability."""
    log_probs = _words_only(logits.float().log_softmax(-1))
    if sample:
        words = draw(log_probs)[..., 0]
        scores = log_probs.gather(-1, words[..., None])[..., 0]
    else:
        scores, words = log_probs.max(-1)
    return _with_pins(words, scores, pinned)


def choose_distinct_words(
    logits: Tensor, mask: Tensor, pinned: Tensor | None, may_repeat: Tensor
) -> tuple[Tensor, Tensor]:
    """As `choose_words`, but of two positions that want one word, the less sure takes its next best.

    Positions choose in parallel, so neighbours often want the same word. The ids that `may_repeat` marks can come
    twice in a caption, though not side by side.
    """
    best_scores, best_words = _words_only(logits.float().log_softmax(-1)).topk(_MENDING_ROUNDS + 1)
    may_repeat = F.pad(may_repeat.long(), (0, logits.shape[-1] - len(may_repeat))) > 0
    position = torch.arange(mask.shape[1], device=mask.device)
    distance = position[:, None] - position  # from each other position, along the last axis
    is_free = mask if pinned is None else mask & (pinned == PAD)

    def choices(rank: Tensor) -> tuple[Tensor, Tensor]:
        return _with_pins(best_words.gather(2, rank)[..., 0], best_scores.gather(2, rank)[..., 0], pinned)

    rank = torch.zeros_like(best_words[..., :1])
    for _ in range(_MENDING_ROUNDS):
        words, scores = choices(rank)
        same = (words[:, :, None] == words[:, None]) & mask[:, None]
        clash = same & ((distance.abs() == 1) | ~may_repeat[words][..., None])
        sureness = scores.where(is_free, 1.0)
        lead = sureness[:, None] - sureness[:, :, None]  # of the other position
        loses = (clash & ((lead > 0) | ((lead == 0) & (distance > 0)))).any(2)
        rank = rank + (loses & is_free)[..., None].long()
    return choices(rank)


def mend_words(words: Tensor, logits: Tensor, is_free: Tensor, may_repeat: Tensor) -> Tensor:
    """Each free word that these logits find unlikely gives way to their best, unless the caption would repeat that."""
    best, best_scores = choose_words(logits)
    scores = logits.float().log_softmax(2).gather(2, words[..., None])[..., 0]
    mends = is_free & (scores < best_scores + math.log(_UNLIKELY))
    position = torch.arange(words.shape[1], device=words.device)
    is_there = (best[..., None] == words[:, None]).any(2)
    is_coming = ((best[..., None] == best[:, None]) & mends[:, None] & (position[:, None] > position)).any(2)
    may_repeat = F.pad(may_repeat.long(), (0, logits.shape[-1] - len(may_repeat))) > 0
    return best.where(mends & (may_repeat[best] | ~(is_there | is_coming)), words)


def mean_scores(scores: Tensor, mask: Tensor) -> Tensor:
    return (scores * mask).sum(1) / mask.sum(1)


def with_end(words: Tensor) -> Tensor:
    return F.pad(words, (0, 1)).scatter(1, (words != PAD).sum(1, keepdim=True), EOS)


def sample_in_parallel(logits: Tensor, mask: Tensor, samples: int, given: Tensor | None = None) -> Rollout:
    """Positions are independent, so all of an image's samples come from one pass. Words that are `given` stay."""
    is_free = mask if given is None else mask & (given == PAD)
    log_probs = _words_only(logits[is_free].float()).log_softmax(-1)  # as `Words.log_probs` explains
    drawn = draw(log_probs.detach(), samples)  # (free positions, samples)
    words = torch.zeros_like(mask, dtype=torch.long) if given is None else given
    words = words[..., None].repeat(1, 1, samples).masked_scatter(is_free[..., None], drawn)
    chosen = log_probs.new_zeros(words.shape).masked_scatter(is_free[..., None], log_probs.gather(1, drawn))
    return Rollout(with_end(words.mT.flatten(0, 1)), chosen.sum(1).flatten())

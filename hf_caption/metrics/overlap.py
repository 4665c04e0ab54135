"""BLEU and ROUGE-L as coco-caption computes them."""

from collections.abc import Sequence

import numpy as np

from .ngrams import Counts, Tokens


def bleu_statistics(candidate: Counts, references: Sequence[Counts], length: int, lengths: Sequence[int]) -> list[int]:
    """One image's matches and tries for n of 1 to 4, its length, and the closest reference length."""
    matches = [0] * 4
    for gram, count in candidate.items():
        matches[len(gram) - 1] += min(count, max([reference.get(gram, 0) for reference in references]))
    closest = min(lengths, key=lambda other: (abs(other - length), other))
    return [*matches, *(max(0, length - n) for n in range(4)), length, closest]


def bleu(statistics: np.ndarray) -> np.ndarray:
    """BLEU-1 to 4 from `bleu_statistics` summed, or averaged, over images: (..., 10) to (..., 4)."""
    precisions = (statistics[..., :4] + 1e-15) / (statistics[..., 4:8] + 1e-9)
    ratio = (statistics[..., 8:9] + 1e-15) / (statistics[..., 9:] + 1e-9)
    return np.cumprod(precisions, axis=-1) ** (1 / np.arange(1, 5)) * np.exp(np.minimum(0, 1 - 1 / ratio))


def rouge_l(candidate: Tokens, references: Sequence[Tokens]) -> float:
    places: dict[str, int] = {}
    for index, token in enumerate(candidate):
        places[token] = places.get(token, 0) | 1 << index
    everything = (1 << len(candidate)) - 1
    precision = recall = 0.0
    for reference in references:
        row = everything  # the longest common subsequence, bit-parallel: a zero bit for each of its tokens
        for token in reference:
            if matched := row & places.get(token, 0):
                row = ((row + matched) | (row - matched)) & everything
        if common := len(candidate) - row.bit_count():
            precision, recall = max(precision, common / len(candidate)), max(recall, common / len(reference))
    return precision and (1 + 1.2**2) * precision * recall / (recall + 1.2**2 * precision)

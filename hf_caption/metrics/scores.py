"""All the scores of a set of captions, from statistics that are kept image by image."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..models.errors import InputError
from .cider import Cider
from .fluency import dangles, repeats
from .ngrams import count_ngrams
from .overlap import bleu, bleu_statistics, rouge_l
from .tokenizer import tokenize

logger = logging.getLogger(__name__)

Scores = dict[str, float | None]


@dataclass
class Statistics:
    """A row an image. Any score of any selection of the images follows from their mean row."""

    table: np.ndarray  # BLEU's ten counts, ROUGE-L, CIDEr-D, repeats, dangles
    unique: int

    @classmethod
    def of(cls, predictions: Sequence[str], references: Sequence[Sequence[str]]) -> "Statistics":
        if not predictions or len(predictions) != len(references):
            raise InputError(f"Got {len(predictions)} predictions for {len(references)} images: give one for each.")
        if any(isinstance(group, str) or not len(group) for group in references):
            raise InputError("Each image needs a list of one reference caption or more.")
        candidates = [tokenize(caption) for caption in predictions]
        truths = [[tokenize(caption) for caption in group] for group in references]
        counted = [[count_ngrams(truth) for truth in group] for group in truths]
        cider, rows = Cider(counted), []
        for tokens, group, counts in zip(candidates, truths, counted, strict=True):
            own = count_ngrams(tokens)
            overlap = bleu_statistics(own, counts, len(tokens), [len(truth) for truth in group])
            rows.append(
                [*overlap, rouge_l(tokens, group), *cider.score([own], counts), repeats(tokens), dangles(tokens)]
            )
        return cls(np.array(rows, dtype=float), len(set(map(tuple, candidates))))

    @property
    def cider(self) -> np.ndarray:
        """Each image's CIDEr-D."""
        return 100 * self.table[:, 11]

    def scores(self) -> Scores:
        scores: Scores = {name: float(value) for name, value in _from_means(self.table.mean(0)).items()}
        if len(self.table) == 1:
            logger.warning("CIDEr is unavailable for one image: it needs a corpus, to weigh words by their rarity.")
            scores["cider"] = None
        return scores | {"unique_rate": 100 * self.unique / len(self.table)}

    def resampled(self, samples: int = 1000) -> dict[str, np.ndarray]:
        """The scores of bootstrap samples of the images. The draws are seeded, so two systems' samples pair up."""
        random, images = np.random.default_rng(0), len(self.table)
        return _from_means(np.stack([self.table[random.integers(images, size=images)].mean(0) for _ in range(samples)]))

    def against(self, other: "Statistics") -> dict[str, dict[str, Any]]:
        """These scores less another system's on the same images, each with a paired 95% interval."""
        ours, theirs = _from_means(self.table.mean(0)), _from_means(other.table.mean(0))
        our_samples, their_samples = self.resampled(), other.resampled()
        return {
            name: {"difference": float(ours[name] - theirs[name]), "interval": interval(samples - their_samples[name])}
            for name, samples in our_samples.items()
        }


def _from_means(means: np.ndarray) -> dict[str, np.ndarray]:
    bleus = bleu(means[..., :10])
    named = {f"bleu_{n + 1}": bleus[..., n] for n in range(4)}
    named |= {name: means[..., 10 + i] for i, name in enumerate(("rouge_l", "cider", "repeat_rate", "dangling_rate"))}
    return {name: 100 * value for name, value in named.items()}


def interval(samples: np.ndarray) -> list[float]:
    """The middle 95% of bootstrap samples."""
    return np.percentile(samples, [2.5, 97.5]).tolist()

"""All the scores of a set of captions, from statistics that are kept image by image."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.errors import InputError
from .cider import Cider, Texts
from .fluency import dangles, repeats
from .ngrams import count_ngrams
from .overlap import bleu, bleu_statistics, rouge_l
from .tokenizer import tokenize
from .truth import ObjectWords, holds, invented_objects

logger = logging.getLogger(__name__)

Scores = dict[str, float | None]


@dataclass
class ImageTable(ABC):
    """A row an image. Any score of any selection of the images follows from their mean row."""

    table: np.ndarray
    unique: int  # the number of different captions

    @staticmethod
    @abstractmethod
    def from_means(means: np.ndarray) -> dict[str, np.ndarray]:
        """The scores that a mean row gives, or that each of a stack of them does."""

    def scores(self) -> Scores:
        scores: Scores = {name: float(value) for name, value in self.from_means(self.table.mean(0)).items()}
        return scores | {"unique_rate": 100 * self.unique / len(self.table)}

    def resampled(self, samples: int = 1000) -> dict[str, np.ndarray]:
        """The scores of bootstrap samples of the images. The draws are seeded, so two systems' samples pair up."""
        random, images = np.random.default_rng(0), len(self.table)
        means = [self.table[random.integers(images, size=images)].mean(0) for _ in range(samples)]
        return self.from_means(np.stack(means))

    def against(self, other: "ImageTable") -> dict[str, dict[str, Any]]:
        """These scores less another system's on the same images, each with a paired 95% interval."""
        ours, theirs = self.from_means(self.table.mean(0)), other.from_means(other.table.mean(0))
        our_samples, their_samples = self.resampled(), other.resampled()
        return {
            name: {"difference": float(ours[name] - theirs[name]), "interval": interval(samples - their_samples[name])}
            for name, samples in our_samples.items()
        }


class Statistics(ImageTable):
    """Captions against references. A row holds BLEU's ten counts, ROUGE-L, CIDEr-D, and three faults."""

    @classmethod
    def of(
        cls, predictions: Sequence[str], references: Sequence[Sequence[str]], objects: ObjectWords | None = None
    ) -> "Statistics":
        if not predictions or len(predictions) != len(references):
            raise InputError(f"Got {len(predictions)} predictions for {len(references)} images: give one for each.")
        if any(isinstance(group, str) or not len(group) for group in references):
            raise InputError("Each image needs a list of one reference caption or more.")
        candidates = [tokenize(caption) for caption in predictions]
        truths = [[tokenize(caption) for caption in group] for group in references]
        invents = [bool(invented_objects(*pair, objects)) for pair in zip(predictions, references, strict=True)]
        ciders = Cider(truths)(Texts.of([[tokens] for tokens in candidates]), Texts.of(truths))[:, 0].tolist()
        rows = []
        for tokens, group, cider, invented in zip(candidates, truths, ciders, invents, strict=True):
            counts = [count_ngrams(truth) for truth in group]
            overlap = bleu_statistics(count_ngrams(tokens), counts, len(tokens), [len(truth) for truth in group])
            rows.append([*overlap, rouge_l(tokens, group), cider, repeats(tokens), dangles(tokens), invented])
        return cls(np.array(rows, dtype=float), len(set(map(tuple, candidates))))

    @staticmethod
    def from_means(means: np.ndarray) -> dict[str, np.ndarray]:
        bleus = {f"bleu_{n}": 100 * value for n, value in enumerate(bleu(means[..., :10]).T, start=1)}
        return bleus | _percentages(means[..., 10:], "rouge_l", "cider", "repeat_rate", "dangling_rate", "invented")

    @property
    def cider(self) -> np.ndarray:
        """Each image's CIDEr-D."""
        return 100 * self.table[:, 11]

    def scores(self) -> Scores:
        scores = super().scores()
        if len(self.table) == 1:
            logger.warning("CIDEr is unavailable for one image: it needs a corpus, to weigh words by their rarity.")
            scores["cider"] = None
        return scores


class NamingStatistics(ImageTable):
    """Captions against labels. A row holds whether it names the subject, whether it has its kind, and two faults."""

    @classmethod
    def of(
        cls, predictions: Sequence[str], names: Sequence[Sequence[str]], kinds: Sequence[Sequence[str]]
    ) -> "NamingStatistics":
        candidates = [tokenize(caption) for caption in predictions]
        rows = [
            [holds(caption, own_names), holds(caption, [*own_names, *own_kinds]), repeats(tokens), dangles(tokens)]
            for caption, tokens, own_names, own_kinds in zip(predictions, candidates, names, kinds, strict=True)
        ]
        return cls(np.array(rows, dtype=float), len(set(map(tuple, candidates))))

    @staticmethod
    def from_means(means: np.ndarray) -> dict[str, np.ndarray]:
        return _percentages(means, "named", "named_kind", "repeat_rate", "dangling_rate")


def _percentages(means: np.ndarray, *names: str) -> dict[str, np.ndarray]:
    return {name: 100 * column for name, column in zip(names, means.T, strict=True)}


def interval(samples: np.ndarray) -> list[float]:
    """The middle 95% of bootstrap samples."""
    return np.percentile(samples, [2.5, 97.5]).tolist()

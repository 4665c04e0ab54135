"""CIDEr-D as coco-caption computes it. The same class gives the reported score and the training reward."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from .ngrams import Counts


class Cider:
    """Weighs n-grams by their rarity in a corpus: each image's references, as n-gram counts."""

    def __init__(self, corpus: Iterable[Sequence[Counts]]) -> None:
        frequency: Counts = Counter()
        images = 0
        for references in corpus:
            frequency.update(set().union(*references))
            images += 1
        self.rarest = math.log(images)
        weights = {count: self.rarest - math.log(count) for count in set(frequency.values())}
        self.weights = {gram: weights[count] for gram, count in frequency.items()}

    def _measure(self, counts: Counts) -> tuple[list[float], int]:
        """The norm of the weighted counts for each n, and the length, which coco-caption counts in word pairs."""
        squares, length = [0.0] * 5, 0
        weight, rarest = self.weights.get, self.rarest
        for gram, count in counts.items():
            n, value = len(gram), count * weight(gram, rarest)
            squares[n] += value * value
            if n == 2:
                length += count
        return [math.sqrt(square) or 1.0 for square in squares], length

    def score(self, candidates: Sequence[Counts], references: Sequence[Counts]) -> list[float]:
        """Each candidate against one image's references, on coco-caption's scale (a person scores about 1)."""
        measured = [(reference, *self._measure(reference)) for reference in references]
        scores = []
        for candidate in candidates:
            norms, length = self._measure(candidate)
            total = 0.0
            for reference, reference_norms, reference_length in measured:
                similarity = 0.0
                for gram, count in candidate.items():
                    if theirs := reference.get(gram):
                        product = min(count, theirs) * theirs * self.weights.get(gram, self.rarest) ** 2
                        similarity += product / (norms[len(gram)] * reference_norms[len(gram)])
                total += similarity * math.exp(-((length - reference_length) ** 2) / 72)  # sigma is 6
            scores.append(10 * total / 4 / len(references))
        return scores

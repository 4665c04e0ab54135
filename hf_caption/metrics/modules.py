"""The metrics as modules of Hugging Face's `evaluate` library."""

from collections.abc import Sequence
from typing import Any

import datasets
import evaluate

from . import java
from .scores import Statistics


class CaptionMetrics(evaluate.Metric):
    """`compute(predictions=[...], references=[[...], ...])`, with `meteor=True` or `spice=True` to add those.

    Batches may be added one by one. CIDEr is computed over all of them together.
    """

    def _info(self) -> evaluate.MetricInfo:
        text = datasets.Value("string")
        return evaluate.MetricInfo(
            description="BLEU-1 to 4, ROUGE-L, CIDEr-D, METEOR and SPICE as coco-caption computes them, from 0 to 100.",
            citation="",
            features=datasets.Features({"predictions": text, "references": datasets.Sequence(text)}),
        )

    def _compute(
        self, predictions: Sequence[str], references: Sequence[Sequence[str]], meteor: bool = False, spice: bool = False
    ) -> dict[str, Any]:
        predictions, references = list(predictions), list(references)
        return Statistics.of(predictions, references).scores() | java.scores(predictions, references, meteor, spice)

"""Caption metrics that match coco-caption and need no Java. Scores are on the 0 to 100 scale."""

from pathlib import Path

__all__ = ["EVALUATE_MODULE"]

EVALUATE_MODULE = str(Path(__file__).with_name("caption_metrics"))  # for `evaluate.load`

"""Score the model in training on held-out photos."""

import logging
from typing import Any

from ...data.splits import cache_split
from ...evaluation.captioning import caption_features
from ...metrics.scores import Statistics
from ...metrics.truth import holds
from ..materials import cached_photos
from ..student import Student

logger = logging.getLogger(__name__)


class Validation:
    def __init__(self, student: Student) -> None:
        self.student = student
        self.splits = {
            name: cache_split(data["validation"], student.cache)
            for name, data in student.materials.datasets.items()
            if len(data.get("validation", ())) > 1
        }
        self.photos, self.photo_features = cached_photos(student.materials.validation_photos, student.cache)
        if not self.splits:
            logger.warning("The data has no validation split of two images or more, so the last checkpoint is kept.")

    def _captions(self, features: list[Any]) -> list[str]:
        return [group[0]["caption"] for group in caption_features(self.student.model, self.student.processor, features)]

    def scores(self) -> dict[str, Any]:
        """Each data set's scores, their CIDEr averaged over all images, and how well labelled photos are named."""
        scores: dict[str, Any] = {}
        for name, split in self.splits.items():
            statistics = Statistics.of(self._captions(split.features), split.captions)
            scores[name] = statistics.scores() | {"images": len(split.features)}
        images = sum(each["images"] for each in scores.values())
        cider = sum(each["cider"] * each["images"] for each in scores.values()) / images if images else None
        result = {"cider": cider, "scores": scores}
        if self.photos:
            pairs = list(zip(self._captions(self.photo_features), self.photos, strict=True))
            result["named"] = 100 * sum(holds(text, photo.names) for text, photo in pairs) / len(pairs)
            result["named_kind"] = (
                100 * sum(holds(text, photo.names + photo.kinds) for text, photo in pairs) / len(pairs)
            )
        return result

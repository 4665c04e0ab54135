"""Score captions against reference captions, or against the labels of their photos."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..data.formats.collection import Entry, split_named
from ..data.formats.records import Choices
from ..data.labels import LabelledPhoto, find_labels, read_labelled
from ..data.loading import log_repairs, read_captions
from ..files import PathLike, read_text
from ..metrics import java
from ..metrics.scores import ImageTable, NamingStatistics, Statistics, interval
from ..metrics.truth import ObjectWords, holds, invented_objects
from .predictions import Predictions, match, read_predictions

Truth = dict[str, Any]  # what is known of an image: its `captions`, or its `names` and `kinds`


@dataclass
class Scorer:
    """The settings that `score` and `evaluate` share."""

    intervals: bool
    meteor: bool
    spice: bool
    objects: ObjectWords | None

    def statistics(self, captions: list[str], truths: Sequence[Truth]) -> ImageTable:
        if "names" in truths[0]:
            names, kinds = [truth["names"] for truth in truths], [truth["kinds"] for truth in truths]
            return NamingStatistics.of(captions, names, kinds)
        return Statistics.of(captions, [truth["captions"] for truth in truths], self.objects)

    def scores(self, statistics: ImageTable, captions: list[str], truths: Sequence[Truth]) -> dict[str, Any]:
        result: dict[str, Any] = statistics.scores()
        if isinstance(statistics, Statistics):
            result |= java.scores(captions, [truth["captions"] for truth in truths], self.meteor, self.spice)
        result["images"] = len(captions)
        if self.intervals:
            samples = statistics.resampled().items()
            result["intervals"] = {name: interval(values) for name, values in samples if result[name] is not None}
        return result

    def verdicts(self, statistics: ImageTable, captions: list[str], truths: Sequence[Truth]) -> Iterator[str]:
        """How each caption did, in a few words."""
        for index, (caption, truth) in enumerate(zip(captions, truths, strict=True)):
            if isinstance(statistics, Statistics):
                invented = ", ".join(sorted(invented_objects(caption, truth["captions"], self.objects)))
                yield f"CIDEr {statistics.cider[index]:.0f}" + (f", invents {invented}" if invented else "")
            elif holds(caption, truth["names"]):
                yield "names the subject"
            else:
                yield "gives its kind" if holds(caption, truth["kinds"]) else "misses the subject"


def read_objects(path: PathLike | None) -> ObjectWords | None:
    return None if path is None else ObjectWords(read_text(path))


def photos_with_labels(table: Path) -> dict[str, LabelledPhoto]:
    """By their ids, which are their paths from the table's folder."""
    photos = [photo for photo in read_labelled(table) if photo.names]
    if not photos:
        raise InputError(f"No photo in {table} has a label: fill in the column names.")
    return {Path(os.path.relpath(photo.image, table.parent)).as_posix(): photo for photo in photos}


def _read_references(source: PathLike, split: str | None, choices: Choices) -> tuple[list[Entry], list[Truth]]:
    """The images themselves need not be there."""
    if not choices.caption_column and (table := find_labels(source, split)):
        photos = photos_with_labels(table)
        entries = [Entry(name, name, None, table.parent, name) for name in photos]
        return entries, [photo._asdict() for photo in photos.values()]
    collection, _ = read_captions(source, choices)
    log_repairs(collection, source)
    collection.merge_twins()
    entries = [entry for entry in collection.kept() if split is None or entry.split == (split_named(split) or split)]
    if not entries:
        raise InputError(f"{os.fspath(source)} lists no split called {split!r}.")
    return entries, [{"captions": entry.captions} for entry in entries]


def score(
    predictions: Predictions,
    references: PathLike,
    *,
    split: str | None = None,
    subset: bool = False,
    compare: Predictions | None = None,
    intervals: bool = False,
    meteor: bool = True,
    spice: bool = False,
    objects: PathLike | None = None,
    image_column: str | None = None,
    caption_column: str | None = None,
) -> dict[str, Any]:
    """Scores on the 0 to 100 scale, with None for a metric that is unavailable.

    Args:
        predictions: A COCO result file, the output of `caption`, or a mapping from image ids to captions.
        references: Anything that `load_captions` reads, or a table of labelled photos.
        split: The split to score against. Without it, the splits of the predicted images.
        subset: Allow references that have no prediction.
        compare: A second system's predictions. Adds `comparison`: the paired difference in each score.
        intervals: Add `intervals`: 95% bootstrap intervals over the images.
        meteor, spice: Whether to run these, which need Java.
        objects: The words for each object that counts as `invented`, in CHAIR's format. COCO's 80 if None.
    """
    scorer = Scorer(intervals, meteor, spice, read_objects(objects))
    entries, all_truths = _read_references(references, split, Choices(image_column, caption_column))
    matched = match(read_predictions(predictions), entries, subset)
    captions, truths = list(matched.values()), [all_truths[place] for place in matched]
    statistics, comparison = scorer.statistics(captions, truths), {}
    if compare is not None:
        others = match(read_predictions(compare), entries, subset)
        if others.keys() != matched.keys():
            raise InputError("A comparison needs both systems' captions for the same images.")
        comparison = {"comparison": statistics.against(scorer.statistics(list(others.values()), truths))}
    return scorer.scores(statistics, captions, truths) | comparison

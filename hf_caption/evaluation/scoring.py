"""Score a file of predictions, or a model on a split of a data set."""

import json
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from accelerate import PartialState
from accelerate.utils import broadcast_object_list

from ..data.collection import Entry, split_named
from ..data.loading import load_splits, log_repairs, read_captions
from ..data.readers import load_json
from ..data.records import Choices
from ..data.regions import RegionFiles
from ..data.splits import cache_split, choose_split, feature_source
from ..files import PathLike, write_text
from ..hub.bundled import load_model
from ..inference.runtime import use_backend
from ..metrics import java
from ..metrics.scores import Statistics, interval
from ..models.errors import InputError
from ..models.options import check_count
from .captioning import caption_features
from .report import write_report


def _some(ids: Sequence[str]) -> str:
    return ", ".join(ids[:3]) + (f" and {len(ids) - 3:,} more" if len(ids) > 3 else "")


def _read_predictions(source: PathLike | Mapping[Any, str]) -> dict[str, str]:
    """COCO's result format, or the rows of `hf-caption caption`, whose ids are then file names."""
    if isinstance(source, Mapping):
        pairs = [(str(key), text) for key, text in source.items()]
    else:
        try:
            pairs = [
                (str(row["image_id" if "image_id" in row else "image"]), row["caption"])
                for row in load_json(Path(source))
            ]
        except (KeyError, TypeError):
            raise InputError(
                f'{os.fspath(source)} must be a list of {{"image_id": ..., "caption": ...}}, each with both.'
            ) from None
    if not pairs:
        raise InputError("There are no predictions to score.")
    if twice := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise InputError(f"Duplicate predictions for the images {_some(twice)}: keep one for each.")
    if odd := [key for key, text in pairs if not isinstance(text, str)]:
        raise InputError(f"The predictions for the images {_some(odd)} are not text.")
    return dict(pairs)


def _read_references(source: PathLike, split: str | None, choices: Choices) -> list[Entry]:
    """The images themselves need not be there."""
    collection, _ = read_captions(source, choices)
    log_repairs(collection, source)
    collection.merge_twins()
    entries = [entry for entry in collection.kept() if split is None or entry.split == (split_named(split) or split)]
    if not entries:
        raise InputError(f"{os.fspath(source)} lists no split called {split!r}.")
    return entries


def _match(predictions: dict[str, str], references: list[Entry], subset: bool) -> tuple[list[str], list[list[str]]]:
    """Predictions and their references, in the references' order. All of each split that they touch must be there."""
    places = {Path(entry.image).name: place for place, entry in enumerate(references)}
    places |= {str(entry.image_id): place for place, entry in enumerate(references)}
    found = {key: places.get(key, places.get(Path(key).name)) for key in predictions}
    if unknown := [key for key, place in found.items() if place is None]:
        raise InputError(f"Unknown images in the predictions: {_some(unknown)}. Are these the right references?")
    taken = {place: key for key, place in found.items() if place is not None}
    if len(taken) < len(found):
        raise InputError(
            f"Duplicate predictions for the images {_some([k for k in found if k not in taken.values()])}."
        )
    splits = {references[place].split for place in taken}
    missing = [str(e.image_id) for place, e in enumerate(references) if e.split in splits and place not in taken]
    if missing and not subset:
        raise InputError(f"Missing predictions for the images {_some(missing)}: add them, or pass --subset.")
    return [predictions[taken[place]] for place in sorted(taken)], [
        references[place].captions for place in sorted(taken)
    ]


def _scores(
    statistics: Statistics, captions: list[str], references: list[list[str]], intervals: bool, meteor: bool, spice: bool
) -> dict[str, Any]:
    result: dict[str, Any] = statistics.scores() | java.scores(captions, references, meteor, spice)
    result["images"] = len(captions)
    if intervals:
        result["intervals"] = {k: interval(v) for k, v in statistics.resampled().items() if result[k] is not None}
    return result


def score(
    predictions: PathLike | Mapping[Any, str],
    references: PathLike,
    *,
    split: str | None = None,
    subset: bool = False,
    compare: PathLike | Mapping[Any, str] | None = None,
    intervals: bool = False,
    meteor: bool = True,
    spice: bool = False,
    image_column: str | None = None,
    caption_column: str | None = None,
) -> dict[str, Any]:
    """Scores on the 0 to 100 scale, with None for a metric that is unavailable.

    Args:
        predictions: A COCO result file, the output of `caption`, or a mapping from image ids to captions.
        references: Anything that `load_captions` reads.
        split: The split to score against. Without it, the splits of the predicted images.
        subset: Allow references that have no prediction.
        compare: A second system's predictions. Adds `comparison`: the paired difference in each score.
        intervals: Add `intervals`: 95% bootstrap intervals over the images.
        meteor, spice: Whether to run these, which need Java.
    """
    truths = _read_references(references, split, Choices(image_column, caption_column))
    captions, groups = _match(_read_predictions(predictions), truths, subset)
    statistics, comparison = Statistics.of(captions, groups), {}
    if compare is not None:
        others, their_groups = _match(_read_predictions(compare), truths, subset)
        if their_groups != groups:
            raise InputError("A comparison needs both systems' captions for the same images.")
        comparison = {"comparison": statistics.against(Statistics.of(others, groups))}
    return _scores(statistics, captions, groups, intervals, meteor, spice) | comparison


def evaluate(
    data: PathLike,
    *,
    model: PathLike | None = None,
    backend: str = "torch",
    split: str = "test",
    output: PathLike | None = None,
    report: PathLike | None = None,
    batch_size: int = 100,
    intervals: bool = False,
    meteor: bool = True,
    spice: bool = False,
    features: PathLike | None = None,
    images: PathLike | None = None,
    image_column: str | None = None,
    caption_column: str | None = None,
    **generate_kwargs: Any,
) -> dict[str, Any]:
    """Caption a split and score it, as `score` does. Under `accelerate launch`, the processes share the images.

    Args:
        data: Anything that `load_captions` reads; `images`, `image_column` and `caption_column` go with it.
        model: A bundled model's name, a folder or a Hub id. The default model if None.
        backend: "torch", or "onnx" for an int8 backbone.
        output: Where to write the predictions, in COCO's result format.
        report: Where to write an HTML page of the photos, captions, boxes and references.
        features: Region features, for a model that was trained on them.
        generate_kwargs: For `generate`, such as `mode` or `num_beams`.
    """
    check_count("batch_size", batch_size)
    if output is not None and Path(output).exists():
        try:
            _read_predictions(output)
        except ValueError:
            raise InputError(
                f"{os.fspath(output)} exists and is not a file of predictions: choose another output."
            ) from None
    state = PartialState()
    dataset = load_splits(
        data, images, Choices(image_column, caption_column), need_images=features is None or report is not None
    )
    rows = choose_split(dataset, split, os.fspath(data))
    captioner, processor = load_model(model, state.device)
    use_backend(captioner, processor, backend)
    captioner.check_arguments(**generate_kwargs)
    regions = None if features is None else RegionFiles(features)
    cached = cache_split(rows, feature_source(captioner, processor, regions))
    groups = caption_features(captioner, processor, cached.features, batch_size=batch_size, **generate_kwargs)
    found = [group[0] for group in groups]
    captions = [row["caption"] for row in found]
    if output is not None and state.is_main_process:
        results = [{"image_id": key, "caption": text} for key, text in zip(cached.image_ids, captions, strict=True)]
        write_text(Path(output), json.dumps(results, indent=1) + "\n")
    statistics, result = Statistics.of(captions, cached.captions), None
    if state.is_main_process:
        result = _scores(statistics, captions, cached.captions, intervals, meteor, spice)
        if report is not None:
            write_report(Path(report), rows, found, statistics.cider, result)
    return broadcast_object_list([result])[0]

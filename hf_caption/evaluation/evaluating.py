"""Caption a split of a data set with a model, and score the result."""

import json
import logging
import os
from pathlib import Path
from typing import Any

from accelerate.utils import broadcast_object_list
from datasets import Dataset, Image

from ..core.errors import InputError
from ..core.options import check_count
from ..data.formats.records import Choices
from ..data.formats.text import load_json
from ..data.labels import find_labels
from ..data.loading import load_splits
from ..data.regions import RegionFiles
from ..data.splits import choose_split, feature_source, usable_rows
from ..files import PathLike, write_text
from ..hub.bundled import load_model
from ..inference.runtime import use_backend
from .captioning import caption_features, join_processes
from .foreign import ForeignCaptioner, is_foreign
from .report import write_report
from .scoring import Scorer, photos_with_labels, read_objects

logger = logging.getLogger(__name__)


def evaluate(
    data: PathLike,
    *,
    model: PathLike | None = None,
    backend: str = "torch",
    split: str = "test",
    limit: int | None = None,
    device: str | None = None,
    output: PathLike | None = None,
    report: PathLike | None = None,
    batch_size: int = 100,
    intervals: bool = False,
    meteor: bool = True,
    spice: bool = False,
    objects: PathLike | None = None,
    features: PathLike | None = None,
    images: PathLike | None = None,
    image_column: str | None = None,
    caption_column: str | None = None,
    **generate_kwargs: Any,
) -> dict[str, Any]:
    """Caption a split and score it, as `score` does. Under `accelerate launch`, the processes share the images.

    Args:
        data: Anything that `load_captions` reads; `images`, `image_column` and `caption_column` go with it.
            Or a table of labelled photos, the folder that it is named after, or a folder with a table for each split.
        model: A bundled model's name, a folder or a Hub id, also of others' captioners. The default if None.
        backend: "torch" for fp32, "onnx" for an int8 backbone, or "auto" for what `caption` would take.
        limit: Take only this many images, from the start of the split.
        device: Such as "cpu" or "cuda:1". A GPU if None and there is one.
        output: Where to write the predictions, in COCO's result format.
        report: Where to write an HTML page of the photos, captions, boxes and references.
        features: Region features, for a model that was trained on them.
        generate_kwargs: For `generate`, such as `mode` or `num_beams`. Others' captioners also take a `prompt`.
    """
    check_count("batch_size", batch_size)
    if limit is not None and limit < 1:
        raise InputError(f"limit must be 1 or more, not {limit}.")
    _check_destinations(output, report)
    scorer, state = Scorer(intervals, meteor, spice, read_objects(objects)), join_processes(device)
    if not caption_column and (table := find_labels(data, split)):
        rows = _labelled_rows(table)
    else:
        need_images = features is None or report is not None
        dataset = load_splits(data, images, Choices(image_column, caption_column), need_images)
        rows = choose_split(dataset, split, os.fspath(data))
    if limit is not None and limit < len(rows):
        rows = rows.take(limit)

    if is_foreign(model):
        if features is not None or backend == "onnx":
            raise InputError(f"{model} is not an hf-caption model: leave out --features and --backend.")
        rows, found = ForeignCaptioner(str(model), device, **generate_kwargs).caption(rows, batch_size)
    else:
        captioner, processor = load_model(model, device)
        use_backend(captioner, processor, backend)
        captioner.check_arguments(**generate_kwargs)
        regions = None if features is None else RegionFiles(features)
        rows, files = usable_rows(rows, feature_source(captioner, processor, regions))
        groups = caption_features(captioner, processor, files, batch_size=batch_size, **generate_kwargs)
        found = [group[0] for group in groups]

    result = None
    if state.is_main_process:
        captions, truths = [row["caption"] for row in found], rows.cast_column("image", Image(decode=False)).to_list()
        if output is not None:
            pairs = zip(truths, captions, strict=True)
            results = [{"image_id": truth["image_id"], "caption": caption} for truth, caption in pairs]
            write_text(Path(output), json.dumps(results, indent=1) + "\n")
        statistics = scorer.statistics(captions, truths)
        result = scorer.scores(statistics, captions, truths)
        if report is not None:
            write_report(Path(report), truths, found, scorer.verdicts(statistics, captions, truths), result)
    return broadcast_object_list([result])[0]


def _check_destinations(output: PathLike | None, report: PathLike | None) -> None:
    """Replace only what an earlier evaluation wrote."""
    if output is not None and Path(output).exists():
        try:
            is_ours = all(row.keys() == {"image_id", "caption"} for row in load_json(Path(output)))
        except (InputError, TypeError, AttributeError):
            is_ours = False
        if not is_ours:
            raise InputError(f"{os.fspath(output)} exists and is not a file of predictions: choose another output.")
    if report is not None and Path(report).exists() and Path(report).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{os.fspath(report)} exists and is not a web page: choose another report.")


def _labelled_rows(table: Path) -> Dataset:
    photos = photos_with_labels(table)
    rows = [
        {"image_id": name, "image": str(photo.image), "names": photo.names, "kinds": photo.kinds}
        for name, photo in photos.items()
        if os.path.isfile(photo.image)
    ]
    if missing := [photo.image for photo in photos.values() if not os.path.isfile(photo.image)]:
        problem = f"{len(missing):,} of {len(photos):,} images are missing, such as {missing[0]}"
        if not rows:
            raise InputError(f"{problem}: give their paths from the folder of {table}.")
        logger.warning(f"{table}: {problem}")
    return Dataset.from_list(rows).cast_column("image", Image())

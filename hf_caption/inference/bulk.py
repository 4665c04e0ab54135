"""Caption files and folders, a batch at a time. One bad image never stops the rest."""

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from ..files import PathLike, walk_files
from ..hub.bundled import load_model
from ..models.images import IMAGE_SUFFIXES, ImageError
from ..models.modeling_base import CaptionModel
from ..models.options import check_count
from ..models.pipeline import describe
from ..models.processing import CaptionProcessor
from .journal import finished_rows, row_text

logger = logging.getLogger(__name__)

Row = dict[str, Any]


def list_images(paths: Sequence[PathLike]) -> list[str]:
    """Each named file, whatever its ending, and the images below each named folder, once."""
    names: dict[str, None] = {}
    skipped = 0
    for path in paths:
        if not os.path.isdir(path):
            names[os.fspath(path)] = None
            continue
        for file in walk_files(Path(path)):
            if file.suffix.lower() in IMAGE_SUFFIXES:
                names[str(file)] = None
            else:
                skipped += 1
    if skipped:
        logger.info(f"Skipped {skipped:,} files that are not images.")
    if not names:
        raise ValueError(f"Found no images in {', '.join(map(os.fspath, paths))}.")
    return list(names)


def caption(
    paths: PathLike | Sequence[PathLike],
    *,
    model: PathLike | None = None,
    batch_size: int = 8,
    output: PathLike | None = None,
    overwrite: bool = False,
    details: bool = False,
    device: str | None = None,
    **generate_kwargs: Any,
) -> Iterator[Row]:
    """Yield `{"image", "caption"}` or `{"image", "error"}` for each image. The work is done as you iterate.

    Args:
        paths: Files, or folders to search.
        model: A bundled model's name, a folder or a Hub id. The default model if None.
        output: A .jsonl file to append the rows to. Images that have a row there are not done again,
            though their error rows are yielded again.
        overwrite: Start `output` afresh.
        details: Add each caption's `confidence` and `boxes`.
        device: Where to run; a GPU if there is one, unless given.
        generate_kwargs: For `generate`. With `num_return_sequences`, further captions come as `alternatives`.
    """
    check_count("batch_size", batch_size)
    if output is not None and Path(output).suffix != ".jsonl":
        raise ValueError(f"The output is JSON Lines, so its name must end in .jsonl, unlike {os.fspath(output)}.")
    names = list_images([paths] if isinstance(paths, str | os.PathLike) else paths)
    captioner, processor = load_model(model, device)
    captioner.check_arguments(**generate_kwargs)
    if output is None:
        return _rows(captioner, processor, names, batch_size, details, generate_kwargs)

    done, errors = (set(), []) if overwrite else finished_rows(Path(output))
    done = set(map(os.path.abspath, done))
    left = [name for name in names if os.path.abspath(name) not in done]
    if len(left) < len(names):
        logger.warning(
            f"{len(names) - len(left):,} images are already in {os.fspath(output)}: pass --overwrite to redo them."
        )
    rows = _rows(captioner, processor, left, batch_size, details, generate_kwargs)
    return _recorded(errors, rows, Path(output), "w" if overwrite else "a")


def _recorded(old_errors: list[Row], rows: Iterator[Row], path: Path, mode: str) -> Iterator[Row]:
    yield from old_errors
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open(mode, encoding="utf-8", buffering=1) as file:
        for row in rows:
            file.write(row_text(row) + "\n")
            yield row


def _rows(
    model: CaptionModel,
    processor: CaptionProcessor,
    names: list[str],
    batch_size: int,
    details: bool,
    arguments: dict[str, Any],
) -> Iterator[Row]:
    with tqdm(total=len(names), desc="Captioning", unit="image", delay=3, disable=None) as bar:
        for start in range(0, len(names), batch_size):
            rows: list[Row] = [{"image": name} for name in names[start : start + batch_size]]
            pixels = []
            for row in rows:
                try:
                    pixels.append(processor.pixels(row["image"]))
                except ImageError as error:
                    row["error"] = str(error)
            if pixels:
                output = model.generate(torch.from_numpy(np.stack(pixels)), return_dict_in_generate=True, **arguments)
                groups = describe(output, processor, len(pixels))
                for row, group in zip([row for row in rows if "error" not in row], groups, strict=True):
                    first, *others = group if details else [{"caption": each["caption"]} for each in group]
                    row |= first | ({"alternatives": others} if others else {})
            bar.update(len(rows))
            yield from rows

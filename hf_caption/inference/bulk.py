"""Caption files and folders, a batch at a time. One bad image never stops the rest."""

import logging
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from ..devices import choose_device, choose_dtype
from ..files import PathLike
from ..hub.bundled import load_model
from ..models.errors import InputError
from ..models.images import ImageError
from ..models.modeling_base import CaptionModel
from ..models.options import check_count
from ..models.pipeline import describe
from ..models.processing import CaptionProcessor
from .listing import list_images, read_list
from .outputs import Csv, JsonLines, Output, Row, Sidecars
from .runtime import use_backend

logger = logging.getLogger(__name__)


def caption(
    paths: PathLike | Sequence[PathLike] = (),
    *,
    file_list: PathLike | None = None,
    model: PathLike | None = None,
    backend: str = "torch",
    batch_size: int = 8,
    output: PathLike | None = None,
    sidecars: bool = False,
    overwrite: bool = False,
    details: bool = False,
    device: str | None = None,
    dtype: str | None = None,
    **generate_kwargs: Any,
) -> Iterator[Row]:
    """Yield `{"image", "caption"}` or `{"image", "error"}` for each image. The work is done as you iterate.

    Under `accelerate launch`, each process does and yields its share of the images.

    Args:
        paths: Files, folders to search, or globs.
        file_list: A text file of further paths, one a line.
        model: A bundled model's name, a folder or a Hub id. The default model if None.
        backend: "torch", or "onnx" for an int8 backbone on the CPU.
        output: A .jsonl or .csv file to append the rows to. Images that have a row there are not done again,
            though their error rows are yielded again.
        sidecars: Write a .txt beside each image that has none.
        overwrite: Start `output` afresh, or replace the .txt files.
        details: Add each caption's `confidence` and `boxes`.
        device: Where to run; a GPU if there is one, unless given.
        dtype: The backbone's precision: "fp32" or "bf16". Unless given, bf16 on a GPU that has it.
        generate_kwargs: For `generate`. With `num_return_sequences`, further captions come as `alternatives`.
    """
    check_count("batch_size", batch_size)
    paths = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not paths and file_list is None:
        raise InputError("Name an image, a folder, a glob or a file list.")
    names = list_images(paths + ([] if file_list is None else read_list(file_list)))  # type: ignore[operator]
    rank, processes = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    if sidecars and output is not None:
        raise InputError("Choose an output file or sidecars, not both.")
    if output is None:
        sink = Sidecars(overwrite, names) if sidecars else Output()
    elif (suffix := Path(output).suffix.lower()) == ".jsonl":
        sink = JsonLines(Path(output), overwrite, rank, processes)
    elif suffix == ".csv":
        several = (generate_kwargs.get("num_return_sequences") or 1) > 1
        sink = Csv(
            Path(output), overwrite, rank, processes, ["confidence", "boxes"] * details + ["alternatives"] * several
        )
    else:
        raise InputError(f"The output's name must end in .jsonl or .csv, unlike {os.fspath(output)}.")
    captioner, processor = prepare(model, backend, device, dtype)
    captioner.check_arguments(**generate_kwargs)
    boxes = generate_kwargs.get("boxes")
    if boxes is not None and not isinstance(boxes, str):
        raise InputError("boxes must be one text for all images here. The pipeline takes a list.")

    def rows(mine: list[str]) -> Iterator[Row]:
        with sink.held():
            left, errors = sink.take_up(mine)
            if done := len(mine) - len(left) - len(errors):
                logger.warning(f"{done:,} images already have a caption: pass --overwrite to redo them.")
            yield from errors
            with tqdm(total=len(left), desc="Captioning", unit="image", delay=3, disable=bool(rank) or None) as bar:
                for batch in caption_batches(captioner, processor, left, batch_size, details, generate_kwargs):
                    sink.write(batch)
                    bar.update(len(batch))
                    yield from batch

    return rows(names[rank::processes])


def prepare(
    name: PathLike | None, backend: str = "torch", device: str | None = None, dtype: str | None = None
) -> tuple[CaptionModel, CaptionProcessor]:
    """A model that is ready for photos."""
    if backend == "onnx" and (device not in (None, "cpu") or dtype is not None):
        raise InputError("The ONNX back end runs on the CPU in int8: leave out --device and --dtype.")
    where = choose_device("cpu" if backend == "onnx" else device)
    precision = choose_dtype(dtype, where)
    model, processor = load_model(name, where)
    use_backend(model, processor, backend)
    if model.backbone is not None:
        model.backbone.to(precision)
    return model, processor


def caption_batches(
    model: CaptionModel,
    processor: CaptionProcessor,
    names: Sequence[str],
    batch_size: int,
    details: bool,
    arguments: dict[str, Any],
) -> Iterator[list[Row]]:
    """The next batch's files are decoded while the model works on this one."""

    def read(name: str) -> np.ndarray | str:
        try:
            return processor.pixels(name)
        except ImageError as error:
            return str(error)

    on_gpu = model.device.type == "cuda"
    with ThreadPoolExecutor(min(16, torch.get_num_threads()) if on_gpu else 1 + torch.get_num_threads() // 8) as pool:
        coming = pool.map(read, names[:batch_size])
        for start in range(0, len(names), batch_size):
            rows: list[Row] = [{"image": name} for name in names[start : start + batch_size]]
            found, coming = list(coming), pool.map(read, names[start + batch_size : start + 2 * batch_size])
            for row, each in zip(rows, found, strict=True):
                row |= {"error": each} if isinstance(each, str) else {}
            if good := [each for each in found if not isinstance(each, str)]:
                pixels = torch.from_numpy(np.stack(good))
                pixels = pixels.pin_memory().to(model.device, non_blocking=True) if on_gpu else pixels
                with torch.inference_mode():
                    output = model.generate(pixels, return_dict_in_generate=True, **arguments)
                groups = describe(output, processor, len(good))
                for row, group in zip([row for row in rows if "error" not in row], groups, strict=True):
                    first, *others = group if details else [{"caption": each["caption"]} for each in group]
                    row |= first | ({"alternatives": others} if others else {})
            yield rows

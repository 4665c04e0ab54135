"""The steps of captioning that the throughput benchmark times."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from ..devices import choose_device, choose_dtype
from ..files import PathLike
from ..hub.bundled import load_model
from ..models.errors import InputError
from ..models.images import ImageError
from ..models.modeling_base import CaptionModel
from ..models.pipeline import describe
from ..models.processing import CaptionProcessor
from .captioner import Row
from .runtime import use_backend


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

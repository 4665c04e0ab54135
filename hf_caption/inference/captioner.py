"""The one path from photo to row, under the command, the server and the demo."""

import functools
import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

import numpy as np
import torch

from ..devices import choose_device, choose_dtype
from ..files import PathLike
from ..hub.bundled import load_model
from ..models.backbone import fingerprint
from ..models.errors import InputError
from ..models.images import ImageError
from ..models.options import check_count
from ..models.pipeline import describe
from .runtime import use_backend

Row = dict[str, Any]


class Captioner:
    """A model that is loaded once, and turns images into rows."""

    def __init__(
        self,
        model: PathLike | None = None,
        *,
        names: Sequence[str] | None = None,
        backend: str = "auto",
        device: str | None = None,
        dtype: str | None = None,
        batch_size: int = 8,
    ) -> None:
        check_count("batch_size", batch_size)
        if backend == "onnx" and (device not in (None, "cpu") or dtype is not None):
            raise InputError("The ONNX back end runs on the CPU in int8: leave out --device and --dtype.")
        where = choose_device("cpu" if backend == "onnx" else device)
        precision = choose_dtype(dtype, where)
        self.batch_size, self.names = batch_size, list(names or ())
        self._model, self._processor = load_model(model, where)
        self._weights = fingerprint([], self._model.trained_state())
        if self.names:
            from ..hub.names import add_names

            add_names(self._model, self.names)
        use_backend(self._model, self._processor, "torch" if backend == "auto" and dtype else backend)
        if self._model.backbone is not None:
            self._model.backbone.to(precision)

    @functools.cached_property
    def identity(self) -> str:
        return hashlib.sha256(repr((self._weights, self.names)).encode()).hexdigest()[:16]

    def check(self, *, details: bool = False, keywords: int = 0, **generate_kwargs: Any) -> None:
        check_count("keywords", keywords, least=0)
        self._model.check_arguments(keywords=keywords or None, **generate_kwargs)
        if not isinstance(generate_kwargs.get("boxes"), str | None):
            raise InputError("boxes must be one text for all images here. The pipeline takes a list.")

    def __call__(self, images: Any, **options: Any) -> list[Row]:
        images = images if isinstance(images, list | tuple) else [images]
        return [row for rows in self.batches(images, **options) for row in rows]

    def batches(
        self, images: Iterable[Any], *, details: bool = False, keywords: int = 0, **generate_kwargs: Any
    ) -> Iterator[list[Row]]:
        self.check(keywords=keywords, **generate_kwargs)
        arguments, remaining = generate_kwargs | {"keywords": keywords or None}, iter(images)
        with ThreadPoolExecutor(1 + torch.get_num_threads() // 8) as pool:
            coming = [pool.submit(self._read, image) for image in islice(remaining, self.batch_size)]
            while found := [future.result() for future in coming]:
                coming = [pool.submit(self._read, image) for image in islice(remaining, self.batch_size)]
                if good := [(row, pixels) for row, pixels in found if pixels is not None]:
                    batch = torch.from_numpy(np.stack([pixels for _, pixels in good]))
                    with torch.inference_mode():
                        output = self._model.generate(batch, return_dict_in_generate=True, **arguments)
                    for (row, _), group in zip(good, describe(output, self._processor, len(good)), strict=True):
                        plain = [{key: each[key] for key in ("caption", "keywords") if key in each} for each in group]
                        first, *others = group if details else plain
                        row |= first | ({"alternatives": others} if others else {})
                yield [row for row, _ in found]

    def _read(self, image: Any) -> tuple[Row, np.ndarray | None]:
        name = image.get("path") if isinstance(image, dict) else image
        row: Row = {"image": os.fspath(name)} if isinstance(name, str | os.PathLike) else {}
        try:
            return row, self._processor.pixels(image)
        except ImageError as error:
            return row | {"error": str(error)}, None

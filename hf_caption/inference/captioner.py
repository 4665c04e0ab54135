"""The one path from photo to row, under the command, the server and the demo."""

import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.errors import InputError
from ..core.pictures.images import ImageError
from ..extras import require_torch
from ..files import PathLike
from ..hub.bundled import is_model_folder, model_source
from ..hub.folders import has_graphs, read_settings, weight_files, weights_digest
from .backends import SMALL_MODEL, wants_onnx, warn_of_fallback
from .batching import EMBEDDING, OnEmbedding, Row, as_many, caption_batches
from .graphs.graph_cache import cached_onnx_model
from .onnx_model import OnnxModel
from .own_title import title_finder
from .reading import with_text
from .sessions import is_worker_process
from .text_tower import TextTower

if TYPE_CHECKING:
    from .torch_model import TorchModel

__all__ = ["Captioner", "Row"]


class Captioner:
    """A model that is loaded once, and turns images into rows. It pickles, without its weights.

    Args:
        model: A bundled model's name, a folder or a Hub id. The default model if None.
        names: Your own names of things, which join the model's.
        backend: "auto" is int8 ONNX Runtime on a CPU, and PyTorch on a GPU or with a `dtype`. Or "torch", or "onnx".
        device: Where to run; a GPU if there is one, unless given.
        dtype: The backbone's precision in PyTorch: "fp32" or "bf16". Unless given, bf16 on a GPU that has it.
        batch_size: The images that are captioned together.

    Example:

    ```python
    captioner = Captioner("boficap", names=["Bramley apple"])
    captioner(["a.jpg", photo], details=True)
    ```
    """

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
        if type(batch_size) is not int or batch_size < 1:
            raise InputError(f"batch_size must be a whole number, 1 or more, not {batch_size!r}.")
        if isinstance(names, str | os.PathLike):
            raise InputError(f"names must be a list, such as [{os.fspath(names)!r}].")
        self._model = Path(model).resolve() if model and is_model_folder(model) else model
        self._names = [] if names is None else list(names)
        self._backend, self._device, self._dtype = backend, device, dtype
        self.batch_size, self._process = batch_size, os.getpid()
        self.check()  # this loads the model

    def __call__(self, images: Any, *, details: bool = False, keywords: int = 0, **generate_kwargs: Any) -> list[Row]:
        """A row for each image, be it one or many: a path, URL, bytes, array, PIL image or `datasets` image.

        A row holds the `caption`, or the `error` of an image that cannot be read. `image` is its path, if it has one.

        Args:
            details: Add `confidence` and, where the model has them, `boxes`, `trust`, `review`, `kind` and `phrases`.
            keywords: Add at most this many `keywords`, the surest first.
            generate_kwargs: `read_text`, and the arguments of `generate`, such as `detail`, `without` and `neutral`.
                With `num_return_sequences`, further captions come as `alternatives`.
        """
        batches = self.batches(as_many(images), details=details, keywords=keywords, **generate_kwargs)
        return [row for rows in batches for row in rows]

    def batches(
        self, images: Iterable[Any], *, details: bool = False, on_embedding: OnEmbedding | None = None, **options: Any
    ) -> Iterator[list[Row]]:
        """The same rows a batch at a time, as you iterate. The next batch's files are decoded meanwhile.

        `on_embedding` is called with each captioned image's row and the vector that `embed` would give, at no cost.
        """
        options = {name: value for name, value in options.items() if value is not None}
        if options.pop("read_text", False):
            caption = functools.partial(self.batches, details=True, on_embedding=on_embedding, **options)
            quote = options.keys().isdisjoint(("boxes", "length"))
            return with_text(images, caption, details=details, without=options.get("without", ()), quote=quote)
        model = self._model_for(options)
        describe = functools.partial(model.describe, **options)
        return self._run(model, images, describe, title_finder(options), details=details, on_embedding=on_embedding)

    def embed(self, images: Any) -> np.ndarray:
        """The images' embeddings, (images, width), each of length 1. An unreadable image raises `ImageError`."""
        vectors: list[np.ndarray] = []
        for rows in self.embed_batches(as_many(images), lambda _, vector: vectors.append(vector)):
            if errors := [row["error"] for row in rows if "error" in row]:
                raise ImageError(errors[0])
        return np.stack(vectors) if vectors else np.empty((0, self._config["feature_size"]), np.float32)

    def embed_batches(self, images: Iterable[Any], on_embedding: OnEmbedding) -> Iterator[list[Row]]:
        """As `batches`, but no caption is written."""
        model = self._onnx or self._model_for({})

        def describe(pixels: list[np.ndarray]) -> list[list[Row]]:
            return [[{EMBEDDING: summary}] for summary in model.embed(pixels)]

        return self._run(model, images, describe, lambda _: None, details=False, on_embedding=on_embedding)

    def embed_text(self, texts: str | Iterable[str]) -> np.ndarray:
        """The texts' embeddings in the space of `embed`, (texts, width), each of length 1.

        The first call fetches the backbone's text tower, which reads a text's first 64 tokens, in lower case.
        """
        return self._text_tower.embed(texts)

    def check(self, *, details: bool = False, **options: Any) -> None:
        """Raise the error that a call with these options would raise, without waiting for an image."""
        self.batches((), **options)

    @property
    def folder(self) -> Path:
        """Where the model's settings lie: its folder, or its bundle in the package."""
        return self._folder

    @functools.cached_property
    def identity(self) -> str:
        """A name for the model's weights and names, whatever its folder, its back end and the machine."""
        processor = read_settings(self._folder / "processor_config.json")
        shape = processor.get("image_size"), self._config.get("kept_patches")
        return weights_digest(self._folder, shape, ascii(self._names))

    def __getstate__(self) -> dict[str, Any]:
        """A copy loads the model when it is first called. `datasets` keys its cache on this, so it holds `identity`."""
        state = vars(self) | {"identity": self.identity, "_process": None}
        loaded = ("_config", "_folder", "_onnx", "_text_tower", "_torch")
        return {name: value for name, value in sorted(state.items()) if name not in loaded}

    def _run(
        self, model: Any, images: Iterable[Any], describe: Any, find_title: Any, **rest: Any
    ) -> Iterator[list[Row]]:
        sizes = {"batch_size": self.batch_size, "readers": model.readers}
        return caption_batches(images, model.pixels, describe, find_title, **sizes, **rest)

    def _model_for(self, options: dict[str, Any]) -> "OnnxModel | TorchModel":
        if self._onnx is not None and (decoder := self._onnx.decoder_for(**options)):
            if decoder.is_lost:  # the cache was deleted while this ran
                vars(self).pop("_onnx", None)
            return self._onnx
        require_torch("Running in PyTorch" if self._onnx is None else f"Captioning with {', '.join(options)} as given")
        if self._process != os.getpid() and is_worker_process():
            import torch

            torch.set_num_threads(1)  # a pool's workers share the cores, and a forked one would wait for lost threads
        model = self._torch
        model.check(**options)
        if self._onnx is not None:
            model.use_graph(self._onnx.backbone)
        return model

    @functools.cached_property
    def _folder(self) -> Path:
        return model_source(self._model)

    @functools.cached_property
    def _config(self) -> dict[str, Any]:
        return read_settings(self._folder / "config.json")

    @functools.cached_property
    def _text_tower(self) -> TextTower:
        return TextTower(self._config.get("backbone_name"), self._config.get("backbone_revision"))

    @functools.cached_property
    def _onnx(self) -> OnnxModel | None:
        if not wants_onnx(self._backend, self._device, self._dtype):
            return None
        if self._backend == "onnx" or has_graphs(self._folder):
            return cached_onnx_model(self._folder, self._names)
        if sum(path.stat().st_size for path in weight_files(self._folder)) <= SMALL_MODEL:
            return None
        try:
            return cached_onnx_model(self._folder, self._names)
        except Exception as error:  # exporters raise many kinds
            self._torch.check()  # a fault of the model itself is raised here
            warn_of_fallback("model", error)
            return None

    @functools.cached_property
    def _torch(self) -> "TorchModel":
        """Under ONNX Runtime, it is loaded only for what the decoder's graphs cannot do."""
        from .torch_model import TorchModel

        return TorchModel(self._folder, self._names, "cpu" if self._backend == "onnx" else self._device, self._dtype)

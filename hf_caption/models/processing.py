"""Images to pixel tensors, and captions to and from word ids."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from transformers import BatchFeature, PreTrainedTokenizerBase, ProcessorMixin
from transformers.utils import cached_file

from .errors import InputError
from .images import open_image

_FETCHING = ("cache_dir", "local_files_only", "revision", "subfolder", "token")


class CaptionProcessor(ProcessorMixin):
    """Prepares inputs for every family, and decodes their output.

    An image is resized to a square without cropping, so that its caption can speak of all of it.

    Args:
        tokenizer: The word-level tokenizer.
        image_size: The side of the square, in pixels.
        image_mean, image_std: The backbone's normalisation, for values from 0 to 1.
    """

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        image_size: int = 224,
        image_mean: Sequence[float] = (0.5, 0.5, 0.5),
        image_std: Sequence[float] = (0.5, 0.5, 0.5),
    ) -> None:
        super().__init__(tokenizer)
        self.image_size, self.image_mean, self.image_std = image_size, list(image_mean), list(image_std)

    def __call__(  # type: ignore[override]
        self,
        images: Any = None,
        text: str | list[str] | None = None,
        return_tensors: str | None = None,
        **kwargs: Any,
    ) -> BatchFeature:
        """`pixel_values` for one image or a list, and padded `input_ids` for text, to pass as `labels`.

        An image is a path, URL, bytes, array or PIL image. Other arguments go to the tokenizer.
        """
        data: dict[str, Any] = {}
        if images is not None:
            images = images if isinstance(images, list | tuple) else [images]
            if not images:
                raise InputError("images is empty: pass at least one.")
            data["pixel_values"] = np.stack([self.pixels(image) for image in images])
        if text is not None:
            texts = [text] if isinstance(text, str) else text
            # An empty text is the image-text-to-text pipeline's "no prompt", and gets no end token.
            settings = {"padding": True, "add_special_tokens": any(texts)} | kwargs
            data["input_ids"] = self.tokenizer(texts, **settings)["input_ids"]
        elif kwargs.keys() - {"padding"}:
            raise InputError(f"Without text, the processor has no use for: {', '.join(kwargs)}.")
        if not data:
            raise InputError("Pass images, text or both.")
        return BatchFeature(data, tensor_type=return_tensors)

    def pixels(self, image: Any) -> np.ndarray:
        """One image as normalised values of shape (3, size, size)."""
        size = self.image_size
        square = open_image(image, for_size=size).resize((size, size), Image.Resampling.BICUBIC)
        values = np.asarray(square, dtype=np.float32) / 255
        mean, std = np.array([self.image_mean, self.image_std], dtype=np.float32)
        return np.ascontiguousarray(((values - mean) / std).transpose(2, 0, 1))

    @property
    def model_input_names(self) -> list[str]:
        return ["pixel_values"]

    def check_against(self, settings: dict[str, Any], name: object) -> None:
        """Refuse a tokenizer that would turn the ids of a model with this config into the wrong words."""
        tokens = self.tokenizer.convert_ids_to_tokens(list(range(len(self.tokenizer))))
        if settings.get("vocab_size", len(tokens)) != len(tokens) or (settings.get("vocabulary") or tokens) != tokens:
            raise InputError(f"The tokenizer of {name} does not match the model's vocabulary: restore tokenizer.json.")

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        name, fetching = pretrained_model_name_or_path, {key: kwargs[key] for key in _FETCHING if key in kwargs}
        processor = super().from_pretrained(name, *args, **kwargs)
        if config := cached_file(name, "config.json", _raise_exceptions_for_missing_entries=False, **fetching):
            processor.check_against(json.loads(Path(config).read_text(encoding="utf-8")), name)
        return processor

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"auto_map": {"AutoProcessor": "processing.CaptionProcessor"}}

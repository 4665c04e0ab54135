"""Images to pixel tensors, and captions to and from word ids."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image
from transformers import BatchFeature, PreTrainedTokenizerBase, ProcessorMixin

from .images import open_image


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
                raise ValueError("images is empty: pass at least one.")
            data["pixel_values"] = np.stack([self.pixels(image) for image in images])
        if text is not None:
            texts = [text] if isinstance(text, str) else text
            # An empty text is the image-text-to-text pipeline's "no prompt", and gets no end token.
            settings = {"padding": True, "add_special_tokens": any(texts)} | kwargs
            data["input_ids"] = self.tokenizer(texts, **settings)["input_ids"]
        elif kwargs.keys() - {"padding"}:
            raise ValueError(f"Without text, the processor has no use for: {', '.join(kwargs)}.")
        if not data:
            raise ValueError("Pass images, text or both.")
        return BatchFeature(data, tensor_type=return_tensors)

    def pixels(self, image: Any) -> np.ndarray:
        """One image as normalised values of shape (3, size, size)."""
        square = open_image(image).resize((self.image_size, self.image_size), Image.Resampling.BICUBIC)
        values = np.asarray(square, dtype=np.float32) / 255
        mean, std = np.array([self.image_mean, self.image_std], dtype=np.float32)
        return np.ascontiguousarray(((values - mean) / std).transpose(2, 0, 1))

    @property
    def model_input_names(self) -> list[str]:
        return ["pixel_values"]

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"auto_map": {"AutoProcessor": "processing.CaptionProcessor"}}

"""The `image-to-text` pipeline, with the contract that it had in transformers 4."""

import math
import os
from typing import Any

from transformers import Pipeline

from ...core.errors import InputError
from ...core.pictures.images import open_image
from .processing import CaptionProcessor

_DETAILS = {"boxes": "boxes", "trust": "trust", "review": "review", "kind": "kinds"}
_DETAILS |= {"phrases": "phrases", "keywords": "keywords"}


def describe(output: Any, processor: CaptionProcessor, images: int) -> list[list[dict[str, Any]]]:
    """Each image's captions in a `GenerateOutput`: their text, their confidence, and what else the model says."""
    texts = processor.batch_decode(output.sequences, skip_special_tokens=True)
    rows = [
        {"caption": text, "confidence": math.exp(score)}
        for text, score in zip(texts, output.sequences_scores.tolist(), strict=True)
    ]
    for key, field in _DETAILS.items():
        if (values := output.get(field)) is not None:
            values = values if isinstance(values, list) else values.tolist()
            rows = [row | {key: value} for row, value in zip(rows, values, strict=True)]
    each = len(rows) // images
    return [rows[start : start + each] for start in range(0, len(rows), each)]


def _asked_for(row: dict[str, Any], details: bool) -> dict[str, Any]:
    return {key: value for key, value in row.items() if details or key == "keywords"}


class CaptionPipeline(Pipeline):
    """Captions a path, URL or PIL image, or a list of them: `[{"generated_text": ...}]` for each.

    Arguments of `generate`, such as `mode` and `boxes`, go in directly or in `generate_kwargs`.
    `return_details=True` adds each caption's `confidence` and `boxes`, and its `trust`, `review`, `kind` and `phrases`.
    """

    processor: CaptionProcessor
    _load_processor = True  # type: ignore[assignment]
    _load_image_processor = _load_video_processor = _load_feature_extractor = _load_tokenizer = False  # type: ignore[assignment]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.task = "image-to-text"
        if self.processor is not None:
            self.processor.check_against(vars(self.model.config), "this pipeline")

    def _sanitize_parameters(
        self,
        generate_kwargs: dict[str, Any] | None = None,
        timeout: float | None = None,
        return_details: bool | None = None,
        **kwargs: Any,
    ) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        if twice := sorted(kwargs.keys() & (generate_kwargs or {}).keys()):
            raise InputError(f"{', '.join(twice)} is given both directly and in generate_kwargs: keep one.")
        for loading_only in ("local_files_only", "trust_remote_code"):
            kwargs.pop(loading_only, None)
        return (
            {} if timeout is None else {"timeout": timeout},
            kwargs | (generate_kwargs or {}),
            {} if return_details is None else {"return_details": return_details},
        )

    def __call__(self, inputs: Any = None, images: Any = None, **kwargs: Any) -> Any:  # type: ignore[override]
        if (inputs is None) == (images is None):
            raise InputError("Pass an image or a list of images, either first or as images=.")
        inputs = images if inputs is None else inputs
        boxes = kwargs.get("boxes", (kwargs.get("generate_kwargs") or {}).get("boxes"))
        if not isinstance(inputs, list | tuple):
            return super().__call__(inputs, **kwargs)
        if isinstance(boxes, list | tuple):  # each image takes its own boxes into whichever batch it joins
            if len(boxes) != len(inputs):
                raise InputError(f"boxes must be one text, or a list of {len(inputs)}; this list has {len(boxes)}.")
            inputs = [{"image": image, "boxes": own} for image, own in zip(inputs, boxes, strict=True)]
        return super().__call__(list(inputs), **kwargs) if inputs else []

    def preprocess(self, input_: Any, timeout: float | None = None) -> dict[str, Any]:  # type: ignore[override]
        row = input_ if isinstance(input_, dict) and "image" in input_ else {"image": input_}
        image = open_image(row["image"], timeout, self.processor.image_size)
        inputs = self.processor(images=image, return_tensors="pt")
        # Under the name pixel_values, the base class would batch them only with an image processor at hand.
        return {"pixels": inputs["pixel_values"]} | ({"boxes": row["boxes"]} if "boxes" in row else {})

    def _forward(self, input_tensors: dict[str, Any], **arguments: Any) -> Any:
        pixels = input_tensors.pop("pixels")
        output = self.model.generate(pixels, **arguments | input_tensors | {"return_dict_in_generate": True})  # type: ignore[operator]
        return {"captions": describe(output, self.processor, len(pixels))}

    def postprocess(self, model_outputs: Any, return_details: bool = False) -> list[dict[str, Any]]:  # type: ignore[override]
        rows = model_outputs["captions"]
        rows = rows[0] if isinstance(rows[0], list) else rows  # only a real batch is taken apart on the way here
        return [{"generated_text": row.pop("caption"), **_asked_for(row, return_details)} for row in rows]

    def save_pretrained(self, save_directory: str | os.PathLike, **kwargs: Any) -> None:
        self.model.save_pretrained(save_directory, **kwargs)
        self.processor.save_pretrained(save_directory)

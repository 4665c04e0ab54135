"""A whole model under ONNX Runtime. The command and an exported model both run this file."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from ..models.blank import blank_caption
from ..models.editing import Editor
from ..models.images import image_pixels
from ..models.lexicon import KINDS, Lexicon, boxes_text
from ..models.wording import Wording, check_wording
from .batching import EMBEDDING, Row
from .sessions import Graph, available_cores, run_images

_WORDING = ("detail", "without", "neutral")


class OnnxModel:
    """The graphs that a settings file names, which lie beside it. Only some models have one for their decoder."""

    def __init__(self, settings_file: Path) -> None:
        self.settings = settings = json.loads(settings_file.read_bytes())
        self.backbone = Graph(settings_file.with_name(settings["backbone"]))
        self.decoder = Graph(settings_file.with_name(settings["decoder"])) if settings["decoder"] else None
        self.lexicon = Lexicon(settings["vocabulary"], settings["names"])
        self.editor = Editor(self.lexicon, settings["editor"]) if settings["editor"] else None

    @property
    def readers(self) -> int:
        """The threads that it takes to decode files as fast as they are captioned."""
        return 1 + available_cores() // 8

    def serves(self, keywords: object = 0, **generate_kwargs: Any) -> bool:
        """Whether these are the options that the decoder was traced with, but for those of wording."""
        if self.editor is not None:
            check_wording(**{name: generate_kwargs.pop(name) for name in _WORDING if name in generate_kwargs})
        traced = self.settings["options"]
        return (
            self.decoder is not None
            and type(keywords) is int
            and (keywords == 0 or (keywords > 0 and bool(self.lexicon.names)))
            and all(name in traced and traced[name] == value for name, value in generate_kwargs.items())
        )

    def pixels(self, image: Any) -> np.ndarray:
        return image_pixels(image, *(self.settings[name] for name in ("image_size", "image_mean", "image_std")))

    def describe(self, images: list[np.ndarray], **options: Any) -> list[list[Row]]:
        """For the pixels of each image, its one caption with all details."""
        wording = Wording.of(self.lexicon, options)
        steering = {"banned": wording.mask(self.lexicon)} if self.editor else {}
        found = run_images(images, self.backbone, self.decoder, steering)
        return [[self._row(outputs, wording, pixels)] for outputs, pixels in zip(found, images, strict=True)]

    def embed(self, images: list[np.ndarray]) -> np.ndarray:
        """The backbone's summary of each image."""
        return np.stack([outputs["features"][0, 0] for outputs in run_images(images, self.backbone)])

    def _row(self, outputs: dict[str, np.ndarray], wording: Wording, pixels: np.ndarray) -> Row:
        decoded = {name: value[0].tolist() for name, value in outputs.items() if name != "features"}
        row: Row = {
            EMBEDDING: outputs["features"][0, 0],
            "caption": self.lexicon.text(decoded["sequences"]),
            "confidence": math.exp(decoded["sequences_scores"]),
            "boxes": boxes_text(decoded["box_types"], decoded["box_lengths"]),
        }
        if self.editor is not None:
            return row | self.editor.row(decoded, wording, blank_caption(pixels))
        if self.lexicon.names:
            row |= {"trust": decoded["trust"], "review": decoded["review"], "kind": KINDS[decoded["kinds"]]}
        if wording.keywords:
            row["keywords"] = self.lexicon.keywords(decoded["keywords"], wording.keywords)
        return row

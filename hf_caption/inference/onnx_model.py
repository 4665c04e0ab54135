"""A whole model under ONNX Runtime. The command and an exported model both run this file."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from ..models.images import image_pixels
from ..models.lexicon import KINDS, Lexicon, boxes_text
from .batching import EMBEDDING, Row
from .sessions import Graph, available_cores, run_images


class OnnxModel:
    """The graphs that a settings file names, which lie beside it. Only some models have one for their decoder."""

    def __init__(self, settings_file: Path) -> None:
        self.settings = settings = json.loads(settings_file.read_bytes())
        self.backbone = Graph(settings_file.with_name(settings["backbone"]))
        self.decoder = Graph(settings_file.with_name(settings["decoder"])) if settings["decoder"] else None
        self.lexicon = Lexicon(settings["vocabulary"], settings["names"])

    @property
    def readers(self) -> int:
        """The threads that it takes to decode files as fast as they are captioned."""
        return 1 + available_cores() // 8

    def serves(self, keywords: object = 0, **generate_kwargs: Any) -> bool:
        """Whether these are the options that the decoder was traced with, and any number of keywords."""
        traced = self.settings["options"]
        return (
            self.decoder is not None
            and type(keywords) is int
            and (keywords == 0 or (keywords > 0 and bool(self.lexicon.names)))
            and all(name in traced and traced[name] == value for name, value in generate_kwargs.items())
        )

    def pixels(self, image: Any) -> np.ndarray:
        return image_pixels(image, *(self.settings[name] for name in ("image_size", "image_mean", "image_std")))

    def describe(self, images: list[np.ndarray], keywords: int = 0, **_: Any) -> list[list[Row]]:
        """For the pixels of each image, its one caption with all details."""
        return [[self._row(outputs, keywords)] for outputs in run_images(images, self.backbone, self.decoder)]

    def embed(self, images: list[np.ndarray]) -> np.ndarray:
        """The backbone's summary of each image."""
        return np.stack([outputs["features"][0, 0] for outputs in run_images(images, self.backbone)])

    def _row(self, outputs: dict[str, np.ndarray], keywords: int) -> Row:
        decoded = {name: value[0].tolist() for name, value in outputs.items() if name != "features"}
        row: Row = {
            EMBEDDING: outputs["features"][0, 0],
            "caption": self.lexicon.text(decoded["sequences"]),
            "confidence": math.exp(decoded["sequences_scores"]),
            "boxes": boxes_text(decoded["box_types"], decoded["box_lengths"]),
        }
        if self.lexicon.names:
            row |= {"trust": decoded["trust"], "review": decoded["review"], "kind": KINDS[decoded["kinds"]]}
        if keywords:
            row["keywords"] = self.lexicon.keywords(decoded["keywords"], keywords)
        return row

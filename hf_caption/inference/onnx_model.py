"""A whole model under ONNX Runtime. The command and an exported model both run this file."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..core.boficap_options import BoFiCapOptions, noise_shape
from ..core.box_syntax import parse_boxes, pinned_ids, pinned_words
from ..core.distinct import distinct_captions, edited_text
from ..core.editor.editing import Editor
from ..core.errors import InputError
from ..core.lexicon import KINDS, Lexicon, boxes_text
from ..core.pictures.blank import blank_caption
from ..core.pictures.images import image_pixels
from .batching import EMBEDDING, Row
from .sessions import Graph, available_cores, run_images

SETTINGS_FILE = "settings.json"

Arrays = dict[str, np.ndarray]


class OnnxModel:
    """The graphs that a folder's settings name. Only BoFiCap has any for its decoder, each for one way to decode."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.settings = settings = json.loads((folder / SETTINGS_FILE).read_bytes())
        self.config: Any = SimpleNamespace(**settings["config"])
        self.backbone = Graph((folder / settings["backbone"]).resolve())
        self.decoders = {name: Graph(folder / file) for name, file in settings["decoders"].items() if file}
        self.lexicon = Lexicon(self.config.vocabulary, self.config.names or ())
        self.editor = Editor(self.lexicon, settings["config"]) if self.config.truth_head else None

    @property
    def readers(self) -> int:
        """The threads that it takes to decode files as fast as they are captioned."""
        return 1 + available_cores() // 8

    def decoder_for(self, **generate_kwargs: Any) -> Graph | None:
        """The graph that honours these options, if there is one. A mistake in them raises `generate`'s error."""
        if not self.decoders or (options := self._options(generate_kwargs)).fixed_shapes or not options.use_cache:
            return None
        options.check_against(self.config)
        if not isinstance(options.boxes, str | None):
            raise InputError("boxes must be one text for all images here. The pipeline takes a list.")
        is_traced_length = options.word_limit(self.config) == self._options({}).word_limit(self.config)
        return (
            self.decoders.get(options.graph) if is_traced_length and (self.editor or not options.is_sampled) else None
        )

    def pixels(self, image: Any) -> np.ndarray:
        return image_pixels(image, *(self.settings[name] for name in ("image_size", "image_mean", "image_std")))

    def describe(self, images: list[np.ndarray], **generate_kwargs: Any) -> list[list[Row]]:
        """For the pixels of each image, its captions with all details."""
        options = self._options(generate_kwargs)
        decoder, (steering, pins) = self.decoders[options.graph], self._steering(options)
        found = run_images(images, self.backbone, None if options.is_sampled else decoder, steering)
        groups = []
        for outputs, pixels in zip(found, images, strict=True):
            drafts = self._sampled(outputs | steering, options) if options.is_sampled else [_draft(outputs)]
            groups.append([self._row(draft | {"pins": pins}, options, n, pixels) for n, draft in enumerate(drafts)])
            groups[-1][0][EMBEDDING] = outputs["features"][0, 0]
        return groups

    def embed(self, images: list[np.ndarray]) -> np.ndarray:
        """The backbone's summary of each image."""
        return np.stack([outputs["features"][0, 0] for outputs in run_images(images, self.backbone)])

    def _options(self, generate_kwargs: dict[str, Any]) -> BoFiCapOptions:
        return BoFiCapOptions.gather("BoFiCapModel", self.settings["generation"], generate_kwargs)

    def _steering(self, options: BoFiCapOptions) -> tuple[Arrays, dict[int, str]]:
        """The decoder's inputs beside the features, and the pinned words as they were typed."""
        inputs: Arrays = {"noise": np.zeros(noise_shape(self.config), np.float32)}
        if self.editor is not None:
            inputs["banned"] = options.wording(self.lexicon).mask(self.lexicon)
        if not options.is_steered:
            return inputs, {}
        max_words, max_boxes = options.word_limit(self.config), self.config.max_boxes
        boxes = parse_boxes(options.boxes, self.config, max_words) if isinstance(options.boxes, str) else []
        inputs["limit"] = _padded([options.length or sum(box.length for box in boxes)], 1)
        inputs["types"] = _padded([box.type for box in boxes], max_boxes)
        inputs["lengths"] = _padded([box.length for box in boxes], max_boxes)
        inputs["pinned"] = _padded(pinned_ids(boxes), max_words)
        return inputs, pinned_words(boxes)

    def _sampled(self, inputs: Arrays, options: BoFiCapOptions) -> list[Row]:
        """One image's drafts. `numpy.random.seed` makes them repeatable."""

        def draw(count: int, temperature: float | None) -> Iterator[tuple[str, Row]]:
            assert self.editor is not None
            for _ in range(count):
                noise = (temperature or 0) * np.random.gumbel(size=noise_shape(self.config))
                draft = _draft(self.decoders[options.graph].run(inputs | {"noise": noise.astype(np.float32)}))
                yield edited_text(draft, self.editor, options, temperature is None), draft

        return distinct_captions(draw, 1, options)

    def _row(self, draft: Row, options: BoFiCapOptions, number: int, pixels: np.ndarray) -> Row:
        row: Row = {
            "caption": self.lexicon.text(draft["sequences"]),
            "confidence": math.exp(draft["sequences_scores"]),
            "boxes": boxes_text(draft["box_types"], draft["box_lengths"]),
        }
        if self.editor is not None:
            wording = options.wording(self.lexicon, options.is_usual(number))
            return row | self.editor.row(draft, wording, blank_caption(pixels))
        if self.lexicon.names:
            row |= {"trust": draft["trust"], "review": draft["review"], "kind": KINDS[draft["kinds"]]}
        if options.keywords:
            row["keywords"] = self.lexicon.keywords(draft["keywords"], options.keywords)
        return row


def _draft(outputs: Arrays) -> Row:
    return {name: value[0].tolist() for name, value in outputs.items() if name != "features"}


def _padded(values: list[int], width: int) -> np.ndarray:
    return np.array([values + [0] * (width - len(values))], np.int64)

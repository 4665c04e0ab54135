"""Training examples, and the batches made of them."""

import logging
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..data.features import batch_features, load_features
from ..data.trees import Caption, parse_captions
from ..models.configuration import EOS, PAD, UNK, CaptionConfig
from ..syntax.parsers import Parser
from ..syntax.trees import boxes_text, cut_boxes
from .transforms import Transform

logger = logging.getLogger(__name__)


class View(NamedTuple):
    """An image's features, with some share of another's blended in."""

    features: Path
    other: Path | None = None
    share: float = 0.0

    def load(self) -> Tensor:
        own = load_features(self.features)
        if self.other is not None:
            other = load_features(self.other)[: len(own)]
            own[: len(other)].lerp_(other, self.share)
        return own


class Example(NamedTuple):
    view: View
    captions: Sequence[Caption]


class Targets:
    """Each caption as a model learns it: its ids, cut at the model's limit, and its boxes if it has a parser."""

    def __init__(self, examples: Sequence[Example], config: CaptionConfig, parser: Parser | None) -> None:
        self.max_words = config.max_words
        self.ids = {word: index for index, word in enumerate(config.vocabulary or ())}
        captions = dict.fromkeys(caption for example in examples for caption in example.captions)
        if cut := sum(len(caption) > self.max_words for caption in captions):
            logger.info(f"{cut:,} of {len(captions):,} different captions are cut at {self.max_words} words.")
        self.boxes: dict[Caption, str] = {}
        if parser is not None:
            for caption, tree in parse_captions(parser, captions):
                boxes = cut_boxes(tree, config.box_level, caption[: self.max_words])
                if len(boxes) > (most := config.max_boxes):  # the last box takes the rest
                    boxes[most - 1 :] = [(boxes[most - 1][0], sum(length for _, length in boxes[most - 1 :]))]
                self.boxes[caption] = boxes_text(boxes)

    def labels(self, caption: Caption) -> list[int]:
        """A cut caption has no end token, or the model would learn to stop mid-phrase."""
        ids = [self.ids.get(word, UNK) for word in caption[: self.max_words]]
        return ids if len(caption) > self.max_words else [*ids, EOS]

    def batch(
        self, examples: Sequence[Example], per_image: int, chance: random.Random, transform: Transform | None = None
    ) -> dict[str, Any]:
        """`per_image` captions for each image, drawn at random, with repeats only where it has fewer."""
        captions = [
            caption
            for example in examples
            for caption in (chance.sample(example.captions, len(example.captions)) * per_image)[:per_image]
        ]
        rows = [self.labels(caption) for caption in captions]
        width = max(map(len, rows))
        views = [example.view for example in examples]
        features = (
            transform([view.features for view in views], chance) if transform else [view.load() for view in views]
        )
        batch: dict[str, Any] = batch_features(features)
        batch["labels"] = torch.tensor([row + [PAD] * (width - len(row)) for row in rows])
        if self.boxes:
            batch["boxes"] = [self.boxes[caption] for caption in captions]
        return batch

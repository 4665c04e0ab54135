"""A training example: a view of an image, and its captions."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from torch import Tensor

from ..data.features import load_features
from ..data.trees import Caption

MODEL_CAPTION_WEIGHT = 0.3  # a model's captions are far more alike than people's, and give a higher CIDEr


class View(Protocol):
    def load(self) -> Tensor:
        """The features of one image."""


class PhotoView(NamedTuple):
    """A photo's cached features, with some share of another's blended in."""

    features: Path
    other: Path | None = None
    share: float = 0.0

    def load(self) -> Tensor:
        own = load_features(self.features)
        if self.other is not None:
            other = load_features(self.other)[: len(own)]
            own[: len(other)].lerp_(other, self.share)
        return own


class EmbeddingView(NamedTuple):
    """An embedding that no photo gave just so."""

    embedding: Tensor

    def load(self) -> Tensor:
        return self.embedding[None]


class Example(NamedTuple):
    view: View
    captions: Sequence[Caption]
    weight: float = 1.0  # of its CIDEr in self-critical training

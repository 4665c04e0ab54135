"""The image transforms of the VISCON paper's Table 5, drawn afresh each time that an image is trained on.

Flips and quarter turns have few outcomes, so their features are cached. A perspective warp is encoded each time.
"""

import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import datasets
import numpy as np
from PIL import Image
from torch import Tensor

from ...core.pictures.images import open_image
from ...data.features import FeatureCache, is_whole, load_features, save_features
from ..materials import Materials

_T = Image.Transpose
_TURNS: dict[str, tuple[Image.Transpose | None, ...]] = {  # the equally likely outcomes
    "horizontal": (None, _T.FLIP_LEFT_RIGHT),
    "vertical": (None, _T.FLIP_TOP_BOTTOM),
    "flip": (None, _T.FLIP_LEFT_RIGHT, _T.FLIP_TOP_BOTTOM, _T.ROTATE_180),
    "rotate": (None, _T.ROTATE_90, _T.ROTATE_180, _T.ROTATE_270),
}


def warp(image: Image.Image, generator: random.Random) -> Image.Image:
    """Move each corner inwards, by up to a quarter of the width and of the height."""
    equations, corners = [], []
    for right, low in ((0, 0), (1, 0), (1, 1), (0, 1)):
        u, v = right * image.width, low * image.height
        x, y = abs(u - generator.random() * image.width / 4), abs(v - generator.random() * image.height / 4)
        equations += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
        corners += [u, v]
    coefficients = np.linalg.solve(equations, corners).tolist()
    return image.transform(image.size, Image.Transform.PERSPECTIVE, coefficients, Image.Resampling.BILINEAR)


class Transform:
    def __init__(self, name: str, cache: FeatureCache, images: Mapping[Path, Any]) -> None:
        """`images` leads from each file of features to its photo."""
        self.name, self.cache, self.images = name, cache, images

    @classmethod
    def of(cls, name: str, cache: Any, materials: Materials) -> Self:
        """For the training photos of a run."""
        splits = (
            data["train"].cast_column("image", datasets.Image(decode=False)) for data in materials.datasets.values()
        )
        return cls(name, cache, {cache.path(image): image for split in splits for image in split["image"][:]})

    def __call__(self, files: Sequence[Path], generator: random.Random) -> list[Tensor]:
        return [self._view(file, generator) for file in files]

    def _open(self, file: Path) -> Image.Image:
        return open_image(self.images[file], for_size=self.cache.processor.image_size)

    def _view(self, file: Path, generator: random.Random) -> Tensor:
        if self.name == "perspective":
            if generator.random() < 0.5:
                return load_features(file)
            return self.cache.encode([warp(self._open(file), generator)])[0]
        if (turn := generator.choice(_TURNS[self.name])) is None:
            return load_features(file)
        path = file.with_stem(f"{file.stem}-{turn.name.lower()}")
        if not is_whole(path):
            save_features(path, self.cache.encode([self._open(file).transpose(turn)])[0].numpy())
        return load_features(path)

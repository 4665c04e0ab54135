"""One split of a data set, as training and evaluation read it: features on disk, captions in memory."""

from pathlib import Path
from typing import NamedTuple

from datasets import Dataset, DatasetDict, Image

from .collection import split_named
from .features import FeatureCache


class CachedSplit(NamedTuple):
    image_ids: list[int | str]
    features: list[Path]
    captions: list[list[str]]


def choose_split(data: DatasetDict, name: str, source: object) -> Dataset:
    if (split := split_named(name)) not in data:
        raise ValueError(f"{source} has no split called {name!r}. It has: {', '.join(map(str, data))}.")
    return data[split]


def cache_split(split: Dataset, cache: FeatureCache) -> CachedSplit:
    images = split.cast_column("image", Image(decode=False))["image"]
    return CachedSplit(split["image_id"][:], cache.fill(images), split["captions"][:])

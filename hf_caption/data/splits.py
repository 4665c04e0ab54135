"""One split of a data set, as training and evaluation read it: features on disk, captions in memory."""

from pathlib import Path
from typing import NamedTuple

import torch
from datasets import Dataset, DatasetDict

from ..core.errors import InputError
from ..models.base.modeling_base import CaptionModel
from ..models.integration.processing import CaptionProcessor
from .features import FeatureCache
from .formats.collection import split_named
from .regions import RegionFiles


class CachedSplit(NamedTuple):
    image_ids: list[int | str]
    features: list[Path]
    captions: list[list[str]]


def choose_split(data: DatasetDict, name: str, source: object) -> Dataset:
    if (split := split_named(name)) not in data:
        raise InputError(f"{source} has no split called {name!r}. It has: {', '.join(map(str, data))}.")
    return data[split]


def feature_source(
    model: CaptionModel, processor: CaptionProcessor, regions: RegionFiles | None, dtype: torch.dtype = torch.float32
) -> FeatureCache | RegionFiles:
    if model.backbone is None and regions is None:
        raise InputError("This model reads region features, not photos: name them with --features.")
    if model.backbone is not None and regions is not None:
        raise InputError("This model computes its own features from photos: leave out --features.")
    return regions or FeatureCache(model, processor, dtype)


def usable_rows(split: Dataset, source: FeatureCache | RegionFiles) -> tuple[Dataset, list[Path]]:
    """The rows whose images are not broken, and the file of each one's features."""
    files = {index: path for index, path in enumerate(source.find(split)) if path is not None}
    if not files:
        raise InputError(f"None of the split's {len(split):,} images can be read.")
    return split if len(files) == len(split) else split.select(list(files)), list(files.values())


def cache_split(split: Dataset, source: FeatureCache | RegionFiles) -> CachedSplit:
    """It leaves out broken images, so take the captions from here and not from `split`."""
    rows, features = usable_rows(split, source)
    return CachedSplit(rows["image_id"][:], features, rows["captions"][:])

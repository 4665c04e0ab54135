"""The papers' data sets with their standard splits, from the Hub or from a local copy."""

import logging
import os
from pathlib import Path
from typing import NamedTuple

from datasets import DatasetDict
from huggingface_hub import dataset_info, snapshot_download

from ..core.errors import InputError
from ..files import PathLike, cache_folder
from ..hub.cache import hold, trim
from .formats.records import Choices
from .loading import load_splits

logger = logging.getLogger(__name__)


class StandardData(NamedTuple):
    name: str
    sizes: dict[str, int]  # the images in each of Karpathy's splits
    repository: str  # on the Hub, with the photos
    captions_repository: str | None = None  # without them
    caption_column: str | None = None


COCO = StandardData(
    "coco", {"train": 113_287, "validation": 5000, "test": 5000}, "bitmind/MS-COCO", "yerevann/coco-karpathy"
)
FLICKR30K = StandardData(
    "flickr30k",
    {"train": 29_000, "validation": 1014, "test": 1000},
    "AnyModal/flickr30k",
    caption_column="original_alt_text",  # it also has an alt_text, which would be taken by its name
)


def load_standard(
    standard: StandardData, data: PathLike | None, images: PathLike | None, need_images: bool
) -> DatasetDict:
    """What is not given is downloaded: the photos too, if they are needed and no folder of them is named."""
    choices = Choices()
    if data is None:
        with_photos = need_images and images is None
        repository = standard.repository if with_photos else standard.captions_repository
        if repository is None:
            raise InputError(f"With --images, name the captions too: --data dataset_{standard.name}.json.")
        data, choices = _download(repository), Choices(caption_column=standard.caption_column)
    splits = load_splits(data, images, choices, need_images)
    if missing := [split for split in standard.sizes if split not in splits]:
        remedy = f"give Karpathy's dataset_{standard.name}.json"
        remedy += ", or only the photos' folder as --images" if standard.captions_repository else ""
        raise InputError(f"{os.fspath(data)} has no {missing[0]} split: {remedy}.")
    for split, size in standard.sizes.items():
        if len(splits[split]) != size:
            logger.warning(f"The {split} split has {len(splits[split]):,} images, where Karpathy's has {size:,}.")
    return splits


def _download(repository: str) -> Path:
    """Only the parquet files: `load_dataset` would also write each photo out again for each of its captions."""
    folder = hold(cache_folder("data", *repository.split("/")))
    if (folder / ".complete").exists():
        return folder
    logger.info(f"Downloading {repository} to {folder}.")
    try:
        revision = dataset_info(repository).sha  # or, with no network, half a download would pass for a whole one
        snapshot_download(
            repository, repo_type="dataset", revision=revision, local_dir=folder, allow_patterns="*.parquet"
        )
    except Exception as error:  # the Hub, the network and the disk fail in their own ways
        raise InputError(
            f"Cannot download {repository} ({error}). Run again to resume, or name a local copy with --data."
        ) from error
    (folder / ".complete").touch()
    trim()
    return folder

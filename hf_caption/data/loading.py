"""From a path or a Hub id to a data set: decide what it is, read it, and report each repair."""

import logging
import os
import re
from pathlib import Path
from typing import Any

from datasets import Dataset, DatasetDict, Image

from ..core.errors import InputError
from ..core.pictures.images import IMAGE_SUFFIXES
from ..files import PathLike, walk_files
from .formats.collection import SPLITS, Collection, split_in_path
from .formats.photos import drop_unreadable, find_images
from .formats.readers import (
    pair_sidecars,
    read_file,
    read_hub,
    read_sidecars,
    read_split_lists,
    skipping_unlabelled_test,
)
from .formats.records import Choices
from .formats.reviewed import read_reviewed

logger = logging.getLogger(__name__)

# The first of these that any file's name matches picks a folder's caption files.
_CAPTION_FILES = (
    r"dataset_(?!info).*\.json",
    r"captions_.*\.json",
    r"(?!.*lemma).*\.token(\.txt)?",
    r".*\.parquet",
    r"metadata\.(csv|jsonl)",
    r".*\.(csv|tsv|jsonl|ndjson)|captions\.txt",
)
_LAST_RESORTS = (
    r".*\.tar",
    r".*\.json",
    r".*\.(csv|tsv|jsonl?)\.gz",
    r".*\.(xlsx|xls|ods|numbers)",
    r"(?!readme|licen[cs]e).*\.txt",
)


def _read_folder(collection: Collection, folder: Path, choices: Choices) -> None:
    images: list[Path] = []
    others: list[Path] = []
    for path in walk_files(folder):
        if path.suffix.lower() in IMAGE_SUFFIXES:
            images.append(path)
        elif os.path.isfile(path):  # reading a pipe would wait for ever
            others.append(path)

    def first_match(patterns: tuple[str, ...]) -> list[Path]:
        groups = ([path for path in others if re.fullmatch(pattern, path.name.lower())] for pattern in patterns)
        return next(filter(None, groups), [])

    if not (files := first_match(_CAPTION_FILES)):
        if pairs := pair_sidecars(images, others):
            return read_sidecars(collection, images, pairs, folder)
        if not (files := first_match(_LAST_RESORTS)):
            raise InputError(
                f"Found no captions in {folder}: add a CSV of file names and captions, or a .txt beside each image."
            )
    splits = {_shard_or_self(path): split_in_path(path.relative_to(folder)) for path in files}
    _check_no_rivals(splits)
    for path, split in sorted(splits.items(), key=lambda item: item[1] == "test"):
        with skipping_unlabelled_test(collection, path.name, split):
            read_file(collection, path, split, choices)
    for parent in dict.fromkeys(path.parent for path in files):
        read_split_lists(collection, parent)


def _shard_or_self(path: Path) -> Path:
    """Beside each shard, img2dataset writes a parquet file that only lists it."""
    return shard if path.suffix == ".parquet" and (shard := path.with_suffix(".tar")).is_file() else path


def _check_no_rivals(splits: dict[Path, str | None]) -> None:
    """Several files may make up one split only if they are plainly its parts."""

    def whole(path: Path) -> str:
        is_part = path.suffix in (".parquet", ".tar") or path.stem.lower() == "metadata"
        return "" if is_part else re.sub(r"\d+-of-\d+", "", str(path))

    first: dict[str | None, Path] = {}
    for path, split in splits.items():
        if whole(rival := first.setdefault(split, path)) != whole(path):
            raise InputError(f"Both {rival} and {path} could hold the captions: pass the file that you mean.")


def read_captions(source: PathLike, choices: Choices) -> tuple[Collection, Path]:
    """The captions as their files give them, and the folder in which to look for the images."""
    collection, path = Collection(), Path(os.path.abspath(os.path.expanduser(source)))
    if path.is_dir():
        _read_folder(collection, path, choices)
    elif path.is_file():
        if not read_reviewed(collection, path, choices):
            read_file(collection, path, split_in_path(Path(path.name)), choices)
            read_split_lists(collection, path.parent)
        path = path.parent
    elif isinstance(source, str) and re.fullmatch(r"\w[\w.-]*/[\w.-]+", source) and not path.parent.exists():
        read_hub(collection, source, choices)
        path = Path.cwd()
    else:
        raise InputError(f"{os.fspath(source)} does not exist: give a folder, a caption file or a Hub id.")
    for entry in collection.entries.values():
        if not entry.captions:
            collection.drop(entry, "images with no caption dropped")
    _check_not_empty(collection, f"Found no captions in {os.fspath(source)}")
    collection.tell_apart()
    # COCO and Flickr8k unpack their captions and their images side by side.
    return collection, path.parent if re.fullmatch(r"annotations|.*_text", path.name.lower()) else path


def _check_not_empty(collection: Collection, problem: str) -> None:
    if not collection.kept():
        raise InputError("; ".join([problem, *repair_lines(_repairs(collection))]) + ".")


def _collect(source: PathLike, images: PathLike | None, choices: Choices, need_images: bool = True) -> Collection:
    if images is not None and not Path(images).is_dir():
        raise InputError(f"The image folder {os.fspath(images)} does not exist.")
    collection, root = read_captions(source, choices)
    if need_images:
        find_images(
            collection, root if images is None else Path(os.path.abspath(images)), beside_captions=images is None
        )
    collection.merge_twins()
    collection.settle_splits()
    if need_images:  # after the split, so that mending a photo moves no other
        drop_unreadable(collection)
        _check_not_empty(collection, f"No image of {os.fspath(source)} can be read")
    return collection


def repair_lines(repairs: list[dict[str, Any]]) -> list[str]:
    return [f"{each['count']:,} {each['repair']}, such as {', '.join(each['examples'])}" for each in repairs]


def _repairs(collection: Collection) -> list[dict[str, Any]]:
    return [{"repair": name, "count": len(found), "examples": found[:3]} for name, found in collection.repairs.items()]


def log_repairs(collection: Collection, source: PathLike) -> None:
    for line in repair_lines(_repairs(collection)):
        logger.warning(f"{os.fspath(source)}: {line}")


def load_captions(
    path_or_hub_id: PathLike,
    *,
    images: PathLike | None = None,
    image_column: str | None = None,
    caption_column: str | None = None,
) -> DatasetDict:
    """Load a caption data set, with one row an image: `image_id`, `image` and `captions`.

    The splits are `train`, `validation` and `test`, as far as the data has them. Repairs are logged as warnings.

    Args:
        path_or_hub_id: A folder, a caption file or a data set on the Hub.
        images: The folder of the images, if they are not beside or below the captions.
        image_column, caption_column: A table's columns, if their names do not tell.
    """
    return load_splits(path_or_hub_id, images, Choices(image_column, caption_column))


def load_splits(source: PathLike, images: PathLike | None, choices: Choices, need_images: bool = True) -> DatasetDict:
    """Without `need_images`, the `image` column holds names that may lead to no file."""
    collection = _collect(source, images, choices, need_images)
    log_repairs(collection, source)
    data, kept = DatasetDict(), collection.kept()
    numbered = all(isinstance(entry.image_id, int) for entry in kept)
    for split in SPLITS:
        if entries := [entry for entry in kept if entry.split == split]:
            columns = {
                "image_id": [entry.image_id if numbered else str(entry.image_id) for entry in entries],
                "image": [str(entry.image) for entry in entries],
                "captions": [entry.captions for entry in entries],
            }
            data[split] = Dataset.from_dict(columns).cast_column("image", Image())
    return data


def describe_data(
    path_or_hub_id: PathLike,
    *,
    images: PathLike | None = None,
    image_column: str | None = None,
    caption_column: str | None = None,
) -> dict[str, Any]:
    """What `load_captions` makes of a source: each split's counts, a few captions, and every repair."""
    collection = _collect(path_or_hub_id, images, Choices(image_column, caption_column))
    kept = collection.kept()
    groups = {split: [entry for entry in kept if entry.split == split] for split in SPLITS}
    return {
        "splits": {
            split: {"images": len(entries), "captions": sum(len(entry.captions) for entry in entries)}
            for split, entries in groups.items()
            if entries
        },
        "examples": [{"image_id": entry.image_id, "captions": entry.captions} for entry in kept[:3]],
        "repairs": _repairs(collection),
    }

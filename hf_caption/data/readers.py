"""A reader for each kind of caption file."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..models.errors import InputError
from .collection import Collection, split_in_path
from .records import Choices, add_records, find_columns
from .tables import read_table
from .text import read_text

_TOKEN_LINE = re.compile(r"([^\t]+)#\d+\t(.*)")


def read_file(collection: Collection, path: Path, split: str | None, choices: Choices) -> None:
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InputError(f"{path} is a spreadsheet's own format: save it as CSV.")
    if suffix == ".parquet":
        try:
            file = pq.ParquetFile(path)
        except pa.ArrowInvalid as error:
            raise InputError(f"{path} is not a whole parquet file: {error}") from None
        rows = (row for batch in file.iter_batches(64) for row in batch.to_pylist())
        add_records(collection, rows, find_columns(file.schema_arrow.names, choices, path), split, path.parent)
    elif suffix in (".json", ".jsonl", ".ndjson"):
        _read_json(collection, path, split, choices)
    else:
        text = read_text(path)
        matches = [_TOKEN_LINE.fullmatch(line) for line in text.split("\n") if line.strip()]
        if matches and all(matches):  # Flickr's token file, in which quotes are text
            for match in filter(None, matches):
                collection.add(collection.entry(match[1].strip(), match[1].strip(), split, path.parent), match[2])
        else:
            read_table(collection, path, text, split, choices)


def load_json(path: Path) -> Any:
    """A JSON file's value, or the list of the lines of a JSON Lines file."""
    text, number = read_text(path), 0
    try:
        try:
            value = json.loads(text)
            return [value] if path.suffix.lower() != ".json" and isinstance(value, dict) else value
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise
        values = []
        for number, line in enumerate(text.split("\n")):  # noqa: B007  (the error message uses it)
            if line.strip():
                values.append(json.loads(line))
        return values
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is not valid JSON at line {number + error.lineno}: {error.msg}.") from None


def _read_json(collection: Collection, path: Path, split: str | None, choices: Choices) -> None:
    content = load_json(path)
    if isinstance(content, dict):
        if "annotations" in content:
            return _read_coco(collection, path, content, split)
        # Karpathy's files list their rows under "images". Others map each name to its captions.
        content = content.get("images") or [{"image": name, "captions": texts} for name, texts in content.items()]
    if not isinstance(content, list) or not content or not all(isinstance(row, dict) for row in content):
        raise InputError(f"{path} holds no captions: expected COCO's or Karpathy's format, or a list of objects.")
    names = list(dict.fromkeys(name for row in content for name in row))
    add_records(collection, content, find_columns(names, choices, path), split, path.parent)


def _read_coco(collection: Collection, path: Path, content: dict[str, Any], split: str | None) -> None:
    try:
        images = content.get("images") or [{"id": note["image_id"]} for note in content["annotations"]]
        entries = {
            str(image["id"]): collection.entry(
                image["id"], image.get("file_name") or str(image["id"]), split, path.parent
            )
            for image in images
        }
        for note in content["annotations"]:
            if entry := entries.get(str(note["image_id"])):
                collection.add(entry, note["caption"])
            else:
                collection.note("captions of unlisted images dropped", note["image_id"])
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is not a COCO captions file ({type(error).__name__}: {error}).") from None


def read_sidecars(collection: Collection, images: Iterable[Path], root: Path) -> None:
    """A .txt beside each image, with a caption a line."""
    for image in images:
        name = image.relative_to(root)
        entry = collection.entry(name.as_posix(), image, split_in_path(name.parent), None)
        for text in filter(Path.is_file, (image.with_suffix(".txt"), image.with_name(f"{image.name}.txt"))):
            for line in filter(str.strip, read_text(text).split("\n")):
                collection.add(entry, line)


def read_split_lists(collection: Collection, folder: Path) -> None:
    """Give splits by files such as `Flickr_8k.trainImages.txt` or `val.txt`, which list an image a line."""
    unassigned = [entry for entry in collection.entries.values() if entry.split is None]
    if not unassigned:
        return
    splits: dict[str, str] = {}
    for path in sorted(folder.glob("[!.]*.txt")):
        if split := split_in_path(Path(path.name)):
            splits |= dict.fromkeys(map(str.strip, read_text(path).split("\n")), split)
    for entry in unassigned:
        name = Path(entry.image)
        entry.split = splits.get(str(entry.image)) or splits.get(name.name) or splits.get(name.stem)


def read_hub(collection: Collection, name: str, choices: Choices) -> None:
    from datasets import Image, load_dataset

    try:
        data = load_dataset(name)
    except Exception as error:  # the Hub, the network and each data set's builder fail in their own ways
        raise InputError(f"{name} is not a file or folder, and the Hub cannot supply it: {error}") from error
    for label, rows in data.items():
        for column, feature in rows.features.items():
            if isinstance(feature, Image):
                rows = rows.cast_column(column, Image(decode=False))
        # The Hub calls an unsplit data set "train".
        split = None if list(data) == ["train"] else split_in_path(Path(label))
        add_records(collection, rows, find_columns(rows.column_names, choices, name), split, None)

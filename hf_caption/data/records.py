"""Rows with named columns, from a table, JSON, parquet or the Hub: find the columns, and make one entry an image."""

import ast
import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..files import atomically, cache_folder
from ..models.errors import InputError
from .collection import Collection, split_named

_IMAGE = "image file_name filename image_name image_path image_file image_filename file_path file path".split()
_IMAGE += ["photo", "picture", "img", "jpg", "png"]
_ID = ("image_id", "cocoid", "img_id", "imgid")
_CAPTION = ("caption", "captions", "sentences", "sentence", "text", "description", "comment", "alt_text", "raw", "txt")


@dataclass(frozen=True)
class Choices:
    """What the user says where the data alone is ambiguous."""

    image_column: str | None = None
    caption_column: str | None = None


class Columns(NamedTuple):
    image: str
    captions: list[str]
    id: str | None
    split: str | None


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


def is_column_name(name: str, choices: Choices) -> bool:
    known = (*_IMAGE, *_ID, *_CAPTION, choices.image_column or "image", choices.caption_column or "caption")
    return bool({_plain(name), _plain(name).rstrip("0123456789")} & set(map(_plain, known)))


def find_columns(names: Sequence[str], choices: Choices, source: object, likely: Choices = Choices()) -> Columns:
    """Go by the user's choices, then by the usual names, then by what the cells make `likely`."""

    def matching(wanted: Iterable[str], numbered: bool = False) -> list[list[str]]:
        patterns = (re.escape(_plain(each)) + (r"\d*" if numbered else "") for each in wanted)
        groups = ([name for name in names if re.fullmatch(pattern, _plain(name))] for pattern in patterns)
        return [group for group in groups if group]

    def refuse(problem: str, flag: str) -> ValueError:
        return InputError(f"{source} {problem}. Its columns are {', '.join(map(repr, names))}: name one with {flag}.")

    if choices.image_column:
        images = matching([choices.image_column])
    else:
        images = matching(_IMAGE) or matching(filter(None, [likely.image_column])) or matching(_ID)
        images.sort(key=lambda group: group[0] != likely.image_column)
    if not images:
        raise refuse(f"has no column {choices.image_column or 'of images'}", "--image-column")
    if choices.caption_column:
        captions = matching([choices.caption_column], numbered=True)
    else:
        captions = matching(_CAPTION[:2], numbered=True) or matching(_CAPTION[2:], numbered=True)
        captions = captions or matching(name for name in [likely.caption_column] if name and _plain(name) != "split")
    if len(captions) != 1:
        problem = "has several columns that could be its captions" if captions else None
        raise refuse(problem or f"has no column {choices.caption_column or 'of captions'}", "--caption-column")
    ids, splits = matching(_ID), matching(["split"])
    return Columns(images[0][0], captions[0], ids[0][0] if ids else None, splits[0][0] if splits else None)


def _captions(cell: Any) -> list[Any]:
    """The captions in a cell: text, a list, a list written as text, or Karpathy's sentences."""
    if isinstance(cell, str) and re.fullmatch(r"""\s*\[\s*["'].*["']\s*\]\s*""", cell, re.DOTALL):
        for read in (json.loads, ast.literal_eval):
            try:
                return _captions(read(cell.strip()))
            except (ValueError, SyntaxError):
                pass
    if isinstance(cell, Mapping):
        if tokens := cell.get("tokens"):
            return [" ".join(each) for each in ([tokens] if isinstance(tokens[0], str) else tokens)]
        return _captions(next((cell[name] for name in _CAPTION if name in cell), None))
    if isinstance(cell, list | tuple) and cell:
        return [caption for each in cell for caption in _captions(each)]
    return [cell or None]


def add_records(
    collection: Collection, rows: Iterable[Mapping[str, Any]], columns: Columns, split: str | None, folder: Path | None
) -> None:
    """`split` is the one that the rows' file is named for. A split column overrules it. The file is in `folder`."""
    for number, row in enumerate(rows, start=1):
        image, own_split = row.get(columns.image), split
        if isinstance(image, Mapping):  # an undecoded `datasets` image
            image = image.get("bytes") or image.get("path")
        if isinstance(image, bytes):
            image = _unpack(image)
        elif image is not None:
            image = re.sub(r"#\d+$", "", str(image).strip())
        if not image:
            collection.note("rows with no image dropped", f"row {number}")
            continue
        label = str(row.get(columns.split) or "").strip() if columns.split else ""
        if label and (own_split := split_named(label)) is None:
            raise InputError(f"Row {number} has the split {label!r}: use train, validation or test.")
        image_id = row.get(columns.id) if columns.id and columns.id != columns.image else None
        if image_id in (None, ""):
            image_id = image.name if isinstance(image, Path) else image
        entry = collection.entry(image_id, image, own_split, folder)
        captions = [caption for column in columns.captions for caption in _captions(row.get(column))]
        for caption in [each for each in captions if each] if len(columns.captions) > 1 and any(captions) else captions:
            collection.add(entry, caption)


def _unpack(image: bytes) -> Path:
    """Put an embedded image in the cache as a file, so that images are never all in memory."""
    name = hashlib.sha256(image).hexdigest()[:32]
    path = cache_folder("images", name[:2]) / name
    if not path.exists() or path.stat().st_size != len(image):
        with atomically(path) as scratch:
            scratch.write_bytes(image)
    return path

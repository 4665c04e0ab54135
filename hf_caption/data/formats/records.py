"""Rows with named columns, from a table, JSON, parquet or the Hub: find the columns, and make one entry an image."""

import ast
import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ...core.errors import InputError
from ...files import atomically, cache_folder
from ...hub.cache import hold
from .collection import Collection, ContentError, Entry, check_length, split_named
from .text import MAX_NESTING, TOO_DEEP

_IMAGE = "image file_name filename image_name image_path image_file image_filename file_path file path".split()
_IMAGE += ["photo", "picture", "img", "jpg", "png"]
_ID = ("image_id", "cocoid", "img_id", "imgid")
_LAST_RESORTS = ("key", "url", "image_url")  # img2dataset names its files by key
_CAPTION = "caption captions caption_str sentences sentence text description comment alt_text raw txt".split()
_BAD_FLAGS = {"is_precanned": "canned captions dropped", "is_rejected": "rejected captions dropped"}  # VizWiz's
_ITEM_END = re.compile(r"""("(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?|\])(\s+(?=["'\[]))?""")
_UNSPACED_PHRASE = re.compile(r"[\u4e00-\u9fff]{5}|[\u3040-\u30ff\u4e00-\u9fff]{7}|[\u0e00-\u0eff]{12}")


class _JoinedWords(str):
    """A caption that was saved as a list of its words."""


class NoCaptionsError(InputError):
    """A table has images and no column of captions, as the test split of a challenge does."""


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


def is_caption_column(name: str) -> bool:
    return _plain(name).rstrip("0123456789") in map(_plain, _CAPTION)


def is_column_name(name: str, choices: Choices) -> bool:
    known = (
        *_IMAGE,
        *_ID,
        *_LAST_RESORTS,
        *_CAPTION,
        choices.image_column or "image",
        choices.caption_column or "caption",
    )
    return bool({_plain(name), _plain(name).rstrip("0123456789")} & set(map(_plain, known)))


def find_columns(names: Sequence[str], choices: Choices, source: object, likely: Choices = Choices()) -> Columns:
    """Go by the user's choices, then by the usual names, then by what the cells make `likely`."""

    def matching(wanted: Iterable[str], numbered: bool = False) -> list[list[str]]:
        patterns = (re.escape(_plain(each)) + (r"\d*" if numbered else "") for each in wanted)
        groups = ([name for name in names if re.fullmatch(pattern, _plain(name))] for pattern in patterns)
        return [group for group in groups if group]

    def chosen(name: str, numbered: bool = False) -> list[list[str]]:
        by_number = [[each] for number, each in enumerate(names, start=1) if str(number) == name]
        return by_number if by_number and name not in names else matching([name], numbered)

    def message(problem: str, flag: str) -> str:
        listed = ", ".join(repr(name[:40]) for name in names[:30])
        return f"{source} {problem}. Its columns are {listed}: name one with {flag}."

    if choices.image_column:
        images = chosen(choices.image_column)
    else:
        images = matching(_IMAGE) or matching(filter(None, [likely.image_column])) or matching([*_ID, *_LAST_RESORTS])
        images.sort(key=lambda group: group[0] != likely.image_column)
    if not images:
        raise InputError(message(f"has no column {choices.image_column or 'of images'}", "--image-column"))
    if choices.caption_column:
        captions = chosen(choices.caption_column, numbered=True)
    else:
        captions = matching(_CAPTION[:2], numbered=True) or matching(_CAPTION[2:], numbered=True)
        captions = captions or matching(name for name in [likely.caption_column] if name and _plain(name) != "split")
    if not captions:
        raise NoCaptionsError(message(f"has no column {choices.caption_column or 'of captions'}", "--caption-column"))
    if len(captions) > 1:
        raise InputError(message("has several columns that could be its captions", "--caption-column"))
    ids, splits = matching(_ID), matching(["split"])
    return Columns(images[0][0], captions[0], ids[0][0] if ids else None, splits[0][0] if splits else None)


def captions_in(cell: Any, depth: int = 0) -> list[Any]:
    """The captions in a cell: text, a list, a list written as text, or Karpathy's sentences."""
    if depth > MAX_NESTING:
        raise ContentError(TOO_DEEP)
    if isinstance(cell, str) and re.fullmatch(r"""\s*[\[(][\s\[]*+["'].*[\])]\s*""", cell, re.DOTALL):
        check_length(len(cell))
        for parse in (json.loads, _python_list):
            with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                cell = parse(cell.strip())
                break
    if isinstance(cell, Mapping):
        if isinstance(tokens := cell.get("tokens"), list) and tokens:
            return [
                " ".join(map(str, each)) for each in (tokens if all(isinstance(t, list) for t in tokens) else [tokens])
            ]
        return captions_in(next((cell[name] for name in _CAPTION if name in cell), None), depth + 1)
    if isinstance(cell, list | tuple) and len(cell) > 1 and all(type(each) is int for each in cell):
        raise ContentError("A caption is a list of numbers: decode its tokens, and save it as text.")
    if isinstance(cell, list | tuple) and _is_split_into_words(cell):
        return [_JoinedWords(" ".join(cell))]
    if isinstance(cell, list | tuple) and cell:
        return [caption for each in cell for caption in captions_in(each, depth + 1)]
    return [cell if cell and cell == cell else None]  # pandas writes NaN, which equals nothing, for an empty cell


def _python_list(text: str) -> list | tuple:
    """As Python prints it, or as NumPy does, with no commas."""
    found = ast.literal_eval(_ITEM_END.sub(lambda match: match[1] + ("," if match[2] else ""), text))
    if not isinstance(found, list | tuple):
        raise ValueError
    return found


def _is_split_into_words(items: Sequence[Any]) -> bool:
    """A few words may hold a space, as "New York" does. Chinese, Japanese and Thai write whole captions with none."""
    if not all(isinstance(each, str) for each in items):
        return False
    texts = [text for each in items if (text := each.strip())]
    words = sum(len(text.split()) == 1 and not _UNSPACED_PHRASE.search(text) for text in texts)
    return len(texts) > 1 and 3 * words > 2 * len(texts)


def id_of(cell: Any) -> int | str:
    """pandas turns a column of whole numbers into floats as soon as one is missing."""
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    return cell if isinstance(cell, int) else str(cell).strip()


def add_captions(collection: Collection, entry: Entry, captions: Iterable[Any], row: Mapping[str, Any]) -> None:
    """Add a row's captions, unless the row itself says that they are no good."""
    repair = next((repair for flag, repair in _BAD_FLAGS.items() if str(row.get(flag)).lower() in ("true", "1")), None)
    for caption in captions:
        if repair:
            collection.note(repair, entry.image_id)
            continue
        if isinstance(caption, _JoinedWords):
            collection.note("captions saved as lists of words joined", entry.image_id)
        collection.add(entry, caption)


def add_records(
    collection: Collection, rows: Iterable[Mapping[str, Any]], columns: Columns, split: str | None, folder: Path | None
) -> None:
    """`split` is the one that the rows' file is named for. A split column overrules it. The file is in `folder`."""
    for number, row in enumerate(rows, start=1):
        image, name = _image_in(row.get(columns.image))
        if not image or str(row.get("status")).startswith("failed_to_"):  # as img2dataset reports
            collection.note("rows with no image dropped", f"row {number}")
            continue
        label, own_split = str(row.get(columns.split) or "").strip() if columns.split else "", split
        if label and (own_split := split_named(label)) is None:
            raise ContentError(f"Row {number} has the split {label!r}: use train, validation or test.")
        if columns.id and columns.id != columns.image and row.get(columns.id) not in (None, ""):
            entry = collection.entry(id_of(row[columns.id]), image, own_split, folder)
        elif isinstance(image, Path):
            entry = embedded_entry(collection, image, name or row.get("__key__"), own_split)
        else:
            entry = collection.entry(image, image, own_split, folder)
        captions = [caption for column in columns.captions for caption in captions_in(row.get(column))]
        if len(columns.captions) > 1 and any(captions):  # an image may have fewer captions than there are columns
            captions = list(filter(None, captions))
        add_captions(collection, entry, captions, row)


def _image_in(cell: Any) -> tuple[str | Path | None, str | None]:
    """An image's name, or else the file that it was unpacked to, with any name that came with it."""
    name = None
    if isinstance(cell, Mapping):  # an undecoded `datasets` image
        cell, name = cell.get("bytes") or cell.get("path"), cell.get("path")
    if isinstance(cell, bytes):
        return unpack_image(cell), name
    return None if cell is None else re.sub(r"#\d+$", "", str(id_of(cell))), None


def embedded_entry(collection: Collection, file: Path, name: str | None, split: str | None) -> Entry:
    entry = collection.entry(file.name, file, split, None)
    if name and not entry.captions:
        entry.image_id = str(name)
    return entry


def unpack_image(image: bytes) -> Path:
    """Put an embedded image in the cache as a file, so that images are never all in memory."""
    name = hashlib.sha256(image).hexdigest()[:32]
    path = hold(cache_folder("images")) / name[:2] / name
    if not path.exists() or path.stat().st_size != len(image):
        with atomically(path) as scratch:
            scratch.write_bytes(image)
    return path

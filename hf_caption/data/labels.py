"""Tables of photos that have a label, or nothing, in place of captions."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from ..files import PathLike
from .formats.collection import split_in_path, split_named
from .formats.records import is_caption_column
from .formats.text import read_columns

_TABLES = (".tsv", ".csv")


class LabelledPhoto(NamedTuple):
    image: Path
    source: str
    names: list[str]  # of the main subject; empty if the photo has no label
    kinds: list[str]  # the wider classes that the subject belongs to


def read_labelled(path: PathLike) -> list[LabelledPhoto]:
    """Read a table with the column `image`, and any of `source`, `names` and `kinds`. A `|` joins several words."""
    path = Path(os.path.abspath(path))
    return [
        LabelledPhoto(
            path.parent / row["image"], row.get("source", ""), _words(row.get("names")), _words(row.get("kinds"))
        )
        for row in read_columns(path, "image")
        if row.get("image")
    ]


def find_labels(source: PathLike, split: str | None) -> Path | None:
    """The table of labelled photos that a source stands for: itself, `SOURCE.tsv`, or the split's table inside it."""
    path = Path(os.path.abspath(os.path.expanduser(source)))
    tables = [path]
    if path.is_dir():
        inside = (
            file for file in sorted(path.iterdir()) if split_in_path(Path(file.name)) == split_named(split or "test")
        )
        tables = [*inside, *(Path(f"{path}{suffix}") for suffix in _TABLES)]
    return next(filter(_has_labels, tables), None)


def _has_labels(path: Path) -> bool:
    """Whether a line near the top is a header with `image` and `names`, and with no column of captions."""
    if path.suffix.lower() not in _TABLES or not path.is_file():
        return False
    with path.open("rb") as file:
        top = file.read(4096).replace(b"\0", b"").decode("ascii", "ignore").lower()  # ASCII words, in any encoding
    headers = ({cell.strip(' "') for cell in re.split("[\t,;]", line)} for line in top.splitlines())
    return any({"image", "names"} <= header and not any(map(is_caption_column, header)) for header in headers)


def _words(cell: str | None) -> list[str]:
    return [word.strip() for word in (cell or "").split("|") if word.strip()]

"""Tables of photos that have a label, or nothing, in place of captions."""

import os
from pathlib import Path
from typing import NamedTuple

from ..files import PathLike
from ..models.errors import InputError
from .text import read_text, split_table


class LabelledPhoto(NamedTuple):
    image: Path
    source: str
    names: list[str]  # of the main subject; empty if the photo has no label
    kinds: list[str]  # the wider classes that the subject belongs to


def read_labelled(path: PathLike) -> list[LabelledPhoto]:
    """Read a table with the column `image`, and any of `source`, `names` and `kinds`. A `|` joins several words."""
    path = Path(os.path.abspath(path))
    rows, _ = split_table(read_text(path))
    header = [cell.strip().lower() for cell in rows[0]] if rows else []
    if "image" not in header:
        raise InputError(f"{path} is not a table of labelled photos: it needs the columns image and names.")
    records = [dict(zip(header, map(str.strip, row), strict=False)) for row in rows[1:]]
    return [
        LabelledPhoto(
            path.parent / row["image"], row.get("source", ""), _words(row.get("names")), _words(row.get("kinds"))
        )
        for row in records
    ]


def _words(cell: str | None) -> list[str]:
    return [word.strip() for word in (cell or "").split("|") if word.strip()]

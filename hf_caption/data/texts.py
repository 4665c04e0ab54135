"""Captions that come without photos."""

from pathlib import Path
from typing import NamedTuple

from ..files import PathLike
from .formats.text import read_columns


class TextGroup(NamedTuple):
    image_id: str | None
    captions: list[str]


def read_texts(path: PathLike) -> list[TextGroup]:
    """Read a table, gzipped or not, with the columns `image_id` and `caption`. A row with no id stands alone."""
    groups: dict[str | int, TextGroup] = {}
    for number, row in enumerate(read_columns(Path(path), "caption")):
        if caption := " ".join(row.get("caption", "").split()):
            image_id = row.get("image_id") or None
            groups.setdefault(image_id or number, TextGroup(image_id, [])).captions.append(caption)
    return list(groups.values())

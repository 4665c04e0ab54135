"""Captions that come without photos."""

import csv
import gzip
import io
from pathlib import Path
from typing import NamedTuple

from ..files import PathLike
from ..models.errors import InputError


class TextGroup(NamedTuple):
    image_id: str | None
    captions: list[str]


def read_texts(path: PathLike) -> list[TextGroup]:
    """Read a TSV, gzipped or not, with the columns `image_id` and `caption`. A row with no id stands alone."""
    raw = Path(path).read_bytes()
    text = (gzip.decompress(raw) if raw.startswith(b"\x1f\x8b") else raw).decode("utf-8-sig")
    rows = csv.DictReader(io.StringIO(text), delimiter="\t")
    if "caption" not in (rows.fieldnames or []):
        raise InputError(f"{path} has no column called caption.")
    groups: dict[str | int, TextGroup] = {}
    for number, row in enumerate(rows):
        if caption := " ".join((row["caption"] or "").split()):
            image_id = row.get("image_id") or None
            groups.setdefault(image_id or number, TextGroup(image_id, [])).captions.append(caption)
    return list(groups.values())

"""An output of `caption` as a data set: the rows that a person accepted or wrote."""

import os
from pathlib import Path

from ...core.errors import InputError
from ...inference.outputs.reading import read_rows
from ...inference.outputs.run_record import RunRecord
from .collection import Collection, naming
from .records import Choices, Columns, add_records


def read_reviewed(collection: Collection, path: Path, choices: Choices) -> bool:
    """Whether this is an output with reviewed rows. Any other file is left to be read as a plain table."""
    if path.suffix.lower() not in (".jsonl", ".csv") or choices != Choices():
        return False
    has_record = RunRecord(path).folder.is_dir()
    if not has_record and b"reviewed" not in path.read_bytes().replace(b"\0", b"").lower():
        return False
    try:
        rows = [row | {"id": os.path.relpath(row["image"], path.parent)} for row in read_rows(path)]
    except InputError:
        if has_record:
            raise
        return False
    reviewed = [row for row in rows if row.get("reviewed")]
    if not reviewed:
        return False
    for row in rows:
        if not row.get("reviewed"):
            collection.note("rows that no person has reviewed left out", row["id"])
    with naming(path):
        add_records(collection, reviewed, Columns("image", ["caption"], "id", "split"), None, path.parent)
    return True

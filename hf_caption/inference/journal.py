"""A JSON Lines file of captions that a later run can take up again."""

import json
from pathlib import Path
from typing import Any

_ROW_START = b'{"image": "'


def row_text(row: dict[str, Any]) -> str:
    """Text stays readable, unless a file's name is not valid Unicode: only escapes can carry that."""
    text = json.dumps(row, ensure_ascii=False)
    return json.dumps(row) if any("\ud800" <= letter <= "\udfff" for letter in row["image"]) else text


def finished_rows(path: Path) -> tuple[set[str], list[dict[str, Any]]]:
    """The images that have a row, and the rows that are errors. A last line that a crash cut short is removed."""
    done: set[str] = set()
    errors = []
    if not path.exists():
        return done, errors
    with path.open("r+b") as file:
        whole = 0
        for number, line in enumerate(file, start=1):
            if not line.endswith(b"\n") and _ROW_START.startswith(line[: len(_ROW_START)]) and not line.endswith(b"}"):
                file.truncate(whole)
                break
            try:
                row = json.loads(line)
                if "caption" not in row and "error" not in row:
                    raise KeyError("caption")
                done.add(row["image"])
            except (ValueError, KeyError, TypeError):
                raise ValueError(
                    f"Line {number} of {path} is not a caption row: choose another output, or pass --overwrite."
                ) from None
            if "error" in row:
                errors.append(row)
            whole += len(line)
            if not line.endswith(b"\n"):
                file.write(b"\n")
    return done, errors

"""`photo.txt` for `photo.jpg`, a caption a line. An image that has one is done."""

import os
from collections.abc import Sequence
from pathlib import Path

from ...files import atomically
from ..captioner import Row
from ..listing import Locator
from .base import Output, note_failure


def _text_path(name: str) -> str:
    return os.path.splitext(name)[0] + ".txt"


class Sidecars(Output):
    def __init__(self, overwrite: bool, all_names: list[str]) -> None:
        """`all_names` are the images of every process, since two of them may ask for one text file."""
        self.overwrite = overwrite
        self.clashes: set[str] = set()
        locate, taken = Locator(), set()
        for name in all_names:
            text = locate(_text_path(name))
            if text in taken or text == locate(name):
                self.clashes.add(name)
            taken.add(text)

    def take_up(self, names: list[str]) -> tuple[list[str], list[Row]]:
        errors = [
            {"image": name, "error": f"{_text_path(name)} cannot hold the caption of {name} too: rename the image."}
            for name in names
            if name in self.clashes
        ]
        own = (name for name in names if name not in self.clashes)
        return [name for name in own if self.overwrite or not os.path.lexists(_text_path(name))], errors

    def write(self, rows: Sequence[Row]) -> None:
        for row in rows:
            if "caption" not in row:
                continue
            path = _text_path(row["image"])
            text = "".join(each["caption"] + "\n" for each in (row, *row.get("alternatives", ())))
            try:
                with atomically(Path(path)) as scratch:
                    scratch.write_text(text, encoding="utf-8")
            except OSError as error:
                note_failure(row, path, error)

"""`photo.txt` for `photo.jpg`, a caption a line. An image that has one is done."""

import functools
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from ...files import atomically
from ..batching import Row
from ..inputs.listing import Locator
from .base import Output, Run, note_failure
from .ledger import Ledger, captions_of

_REVIEWED = ".reviewed-captions"  # a .txt has no room to say that a person wrote it, so its folder gets this ledger


def _text_path(name: str) -> str:
    return os.path.splitext(name)[0] + ".txt"


def _text_in(path: str) -> str:
    is_readable = os.path.isfile(path) and os.access(path, os.R_OK)
    return Path(path).read_text("utf-8", "replace") if is_readable else ""


def _stamp(path: str) -> tuple[int, int, int] | None:
    """Differs once anyone has saved the file."""
    try:
        status = os.stat(path) if os.path.exists(path) else os.lstat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


class Sidecars(Output):
    def __init__(self, run: Run, all_names: list[str]) -> None:
        """`all_names` are the images of every process, since two of them may ask for one text file."""
        self.run = run
        self.clashes: set[str] = set()
        self._stamps: dict[str, tuple[int, int, int]] = {}  # of the files that are to be replaced
        self._reviewed = functools.lru_cache(64)(lambda folder: Ledger(Path(folder, _REVIEWED)))
        locate, taken = Locator(), set()
        for name in all_names:
            text = locate(_text_path(name))
            if text in taken or text == locate(name):
                self.clashes.add(name)
            taken.add(text)

    def take_up(self, names: list[str]) -> tuple[list[str], list[Row]]:
        left, errors = [], []
        for name in names:
            path = _text_path(name)
            if name in self.clashes:
                errors.append({"image": name, "error": f"Cannot write {path} for {name} too: rename the image."})
            elif (stamp := _stamp(path)) is None:
                left.append(name)
            elif self._may_replace(name, path):
                self._stamps[name] = stamp
                left.append(name)
        return left, errors

    def _may_replace(self, name: str, path: str) -> bool:
        if self.run.replaces is not None:
            return self.run.replaces(name, _text_in(path), path)
        return self.run.overwrite and not self._is_reviewed(name)

    def _is_reviewed(self, name: str) -> bool:
        folder, file = os.path.split(name)
        return self._reviewed(folder).knows(file)

    def would_change(self, row: Row) -> bool:
        is_newly_reviewed = bool(row.get("reviewed")) and not self._is_reviewed(row["image"])
        return is_newly_reviewed or _text_in(_text_path(row["image"])) != _text_of(row)

    def write(self, rows: Sequence[Row]) -> None:
        for row in rows:
            if "caption" in row:
                try:
                    self._write(row)
                except OSError as error:
                    note_failure(row, _text_path(row["image"]), error)

    def _write(self, row: Row) -> None:
        name, path = row["image"], _text_path(row["image"])
        if _stamp(path) != self._stamps.get(name):  # someone has saved it since the run began
            return
        if row.get("reviewed"):
            folder, file = os.path.split(name)
            self._reviewed(folder).add([row | {"image": file}])
        with atomically(Path(path), sync=name in self._stamps) as scratch:
            scratch.write_text(_text_of(row), encoding="utf-8")
            if os.path.isfile(path):
                shutil.copymode(path, scratch)


def _text_of(row: Row) -> str:
    return "".join(" ".join(caption.splitlines()) + "\n" for caption in captions_of(row))

"""One `metadata.jsonl` of an image folder."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..batching import Row
from .base import Run
from .json_lines import JsonLines
from .row_file import Record

logger = logging.getLogger(__name__)

_SAMPLED_LETTERS = 2_500_000  # `datasets` takes the columns and their types from a file's first 10 MB


class _Lines(JsonLines):
    name_key = "file_name"
    remedy = "Mend it, or move the file away."

    def fault(self, row: Row) -> str | None:
        return None


class MetadataFile:
    """An image with no row gets one. A row that is there keeps its other fields, and is completed when the run ends."""

    def __init__(self, path: Path, run: Run) -> None:
        self.path, self.run = path, run
        self.file = _Lines(path)
        self.file.learn_encoding()
        self.record = self.file.record
        self._texts: dict[str, Any] = {}  # of the rows that are there, when the run began
        self._rows: dict[str, Row] = {}  # where stored rows are applied
        self._updates: dict[str, Row] = {}

    @contextmanager
    def opened(self) -> Iterator[None]:
        with self.record.sole_run(self.run):
            with self.record.turn:
                self._follow_deleted_images()
            try:
                yield
            finally:
                if self._updates:
                    with self.record.turn:
                        self.file.learn_encoding()
                        self.file.rewrite(map(self._completed, self.file.records()))

    def _follow_deleted_images(self) -> None:
        """`datasets` fails on the row of an image that is gone. Its row waits in the hidden folder for its return."""
        aside = _Lines(self.record.folder / "absent-images.jsonl", self.record)
        listed, gone = set(), []
        for row in self.file.rows():
            listed.add(_plain(row))
            if not self._has_image(row):
                gone.append(row)
        self.file.set_cut_row_aside()
        back = {_plain(row): row for row in aside.rows() if self._has_image(row) and _plain(row) not in listed}
        if back:
            self.file.append(list(back.values()))
            aside.rewrite(text for text, row in aside.records() if row and _plain(row) not in back)
        if gone:
            aside.append(gone)
            self.file.rewrite(text for text, row in self.file.records() if row is None or self._has_image(row))
            if next(self.file.rows(), None) is None:
                self.path.unlink()  # or `datasets` would look for a split here
            logger.warning(f"{len(gone):,} images of {self.path} are gone. Their rows are now in {aside.path}.")

    def _has_image(self, row: Row) -> bool:
        return os.path.exists(self.path.parent / _plain(row))

    def _file_name(self, name: str) -> str:
        return Path(name).relative_to(self.path.parent).as_posix()

    def take_up(self, names: list[str]) -> list[str]:
        wanted, done = {self._file_name(name): name for name in names}, set()
        for row in self.file.rows():
            self._texts[file_name := _plain(row)] = row.get("text")
            if self.run.replaces is not None:
                self._rows[file_name] = row
            if (row.get("text") or row.get("reviewed")) and not self._may_replace(wanted.get(file_name), row):
                done.add(file_name)
        left = [name for file_name, name in wanted.items() if file_name not in done]
        if self.run.replaces is None:  # else no model runs
            with self.record.turn:
                if done and not self.run.overwrite:
                    self.record.check(self.run, adding=bool(left))
                if left:
                    self.record.save(self.run, os.getcwd())
        return left

    def _may_replace(self, name: str | None, row: Row) -> bool:
        if self.run.replaces is not None:
            return name is not None and self.run.replaces(name, str(row.get("text") or ""), str(self.path))
        return self.run.overwrite and not row.get("reviewed")

    def would_change(self, row: Row) -> bool:
        old = self._rows.get(self._file_name(row["image"]), {})
        return any(old.get(key) != value for key, value in _fields(row).items())

    def write(self, rows: Sequence[Row]) -> None:
        with self.record.turn:
            if not self.file.is_as_we_left_it(self.run.processes > 1):
                self.file.learn_encoding()
                self._texts = dict.fromkeys(map(_plain, self.file.rows())) | self._texts
                self.file.set_cut_row_aside()
            new = []
            for row in rows:
                name = self._file_name(row["image"])
                if name in self._texts:
                    self._updates[name] = _fields(row)
                else:
                    new.append({"file_name": name} | _fields(row))
            self.file.append(new)

    def _completed(self, record: Record) -> str:
        row = record.row
        if row is None or (name := _plain(row)) not in self._updates or row.get("text") != self._texts[name]:
            return record.text  # in the last case, someone has changed it since the run began
        new = self._updates[name]
        if not row.get("text") and not self.run.overwrite:
            new = {key: value for key, value in new.items() if row.get(key) in (None, "")}
        else:  # these would be of the earlier caption
            new = {key: None for key in ("phrases", "reviewed") if key in row} | new
        return self.file.format(row | new | ({"label": row["label"]} if "label" in row else {}))

    def examples(self, sampled_only: bool = False) -> Row:
        """A value of each field."""
        found: Row = {}
        letters = 0
        for text, row in self.file.records():
            found = typed_first(found, row or {})
            letters += len(text)
            if sampled_only and letters > _SAMPLED_LETTERS:
                break
        return found

    def add_columns(self, examples: Row) -> None:
        """`datasets` wants the same columns of the same types in every file, and null has no type."""
        with self.record.turn:
            own = self.examples(sampled_only=True)
            lacking = {key: _blank(value) for key, value in examples.items() if _is_lacking(own, key, value)}
            if not own or not lacking:
                return
            first = next(record for record in self.file.records() if record.row is not None)
            filled = self.file.format((first.row or {}) | lacking)
            self.file.rewrite(filled if record == first else record.text for record in self.file.records())
        if lacking.keys() - {"reviewed", "review"}:
            logger.warning(
                f"So that datasets finds the same columns everywhere, {self.path} now begins with {lacking}."
            )


def _fields(row: Row) -> Row:
    """A row's own `text` is the writing in the picture, and here that name is the caption's."""
    names = {"caption": "text", "text": "writing"}
    return {names.get(key, key): value for key, value in row.items() if key not in ("image", "error")}


def _plain(row: Row) -> str:
    return os.path.normpath(row["file_name"]).replace("\\", "/")


def _has_type(value: Any) -> bool:
    return any(map(_has_type, value)) if isinstance(value, list) else value is not None


def typed_first(examples: Row, more: Row) -> Row:
    """The fields of both, each with the first value from which its type can be told."""
    return examples | {key: value for key, value in more.items() if not _has_type(examples.get(key))}


def _is_lacking(own: Row, key: str, example: Any) -> bool:
    if _has_type(own.get(key)):
        return False
    return key not in own or _has_type(example) or (own[key] is None and example is not None)


def _blank(example: Any) -> Any:
    """A value of the example's type that says nothing. -1 is what the Hub's data sets give an unknown label."""
    if isinstance(example, list):
        return [_blank(each) for each in example if _has_type(each)][:1]
    if isinstance(example, dict):
        return {key: _blank(value) for key, value in example.items()}
    if isinstance(example, str):  # Arrow reads a date as one
        return "1970-01-01" if re.fullmatch(r"\d{4}-\d\d-\d\d([T ]\d\d(:\d\d){0,2}Z?)?", example) else ""
    return {bool: False, int: -1, float: -1.0}.get(type(example))

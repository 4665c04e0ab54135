"""`--output`: a run adds the rows that a file lacks or, with `--overwrite`, replaces all but a person's."""

import hashlib
import logging
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

from ...core.errors import InputError
from ...core.pictures.images import ImageError, check_image
from ...files import PathLike, writing
from ..batching import Row
from ..inputs.listing import Locator, is_url
from .base import Output, Run
from .json_lines import JsonLines
from .reading import address, ledger_of, marked, row_file
from .row_file import Record

logger = logging.getLogger(__name__)

_OUR_FIELDS = "image caption error confidence boxes alternatives trust review kind keywords phrases text".split()
_DETAILS = ("confidence", "boxes", "trust", "review", "kind", "phrases")
_NEWER_DETAILS = _DETAILS[2:]  # a CSV of an earlier release goes on without these


def row_output(path: PathLike, run: Run) -> Output:
    if run.overwrite and run.processes > 1:
        raise InputError(f"Several processes cannot start {path} afresh: delete it, and leave out --overwrite.")
    return (_Replacing if run.overwrite and row_file(path).size() else _Appending)(path, run)


def _columns(settings: dict[str, Any]) -> list[str]:
    wanted = dict.fromkeys(_DETAILS, settings.get("details"))
    wanted["alternatives"] = settings.get("num_return_sequences", 1) != 1
    wanted["keywords"] = settings.get("keywords")
    wanted["text"] = settings.get("read_text")
    return [field for field in _OUR_FIELDS if wanted.get(field, True)]


def _notes(row: Row) -> Row:
    """The fields that a user has added."""
    return {key: value for key, value in row.items() if key not in _OUR_FIELDS and key != "reviewed"}


def _has_failed(row: Row) -> bool:
    return bool(row.get("error")) and not row.get("caption")


def _may_work_now(name: str) -> bool:
    try:
        if not is_url(name):
            check_image(name)
    except ImageError:
        return False
    return True


class _RowOutput(Output):
    def __init__(self, path: PathLike, run: Run) -> None:
        self.run, self.columns = run, _columns(run.settings)
        self.file = row_file(path, self.columns)
        self.record, self.ledger = self.file.record, ledger_of(self.file)
        self._images: dict[str, str] = {}  # this run's name for each address
        self._started_in = os.getcwd()

    def _find_images(self, names: list[str]) -> None:
        locate = Locator()
        self._images = {locate(name): name for name in names}
        self.file.learn_encoding(names)
        self._started_in = self.file.working_folder(self._images)

    def _stored(self) -> Iterator[tuple[str | None, Row]]:
        """The file's rows, each after this run's name for its image."""
        locate = Locator(self._started_in)
        return ((self._images.get(address(row["image"], locate)), row) for row in self.file.rows())

    def corrections(self) -> dict[str, Row]:
        rows = ((name, marked(row, self.ledger)) for name, row in self._stored())
        return {name: row for name, row in rows if name is not None and row.get("reviewed")}


class _Appending(_RowOutput):
    """The processes of a run append in turn, a whole batch at a time."""

    def __init__(self, path: PathLike, run: Run) -> None:
        super().__init__(path, run)
        self._done: set[str | None] = set()
        self._notes: dict[str, Row] = {}  # of the error rows that are tried again
        self._faults: dict[str, Row] = {}  # rows that say that another output failed
        self._new_errors: dict[str, str | None] = {}  # what those are to say now, by their names in the file

    @contextmanager
    def opened(self) -> Iterator[None]:
        with self.record.sole_run(self.run):
            try:
                yield
            finally:
                if self._new_errors:
                    with self.record.turn:
                        self.file.learn_encoding(self._images.values())
                        self.file.rewrite(map(self._with_new_error, self.file.records()))

    def take_up(self, names: list[str]) -> tuple[list[str], list[Row]]:
        with self.record.turn:
            self._find_images(names)
            has_rows, errors, outdated = self._read()
            left = [name for name in names if name not in self._done and name not in errors]
            if has_rows:
                self.record.check(self.run, adding=bool(left))
            if left and not self.run.mix:
                self._check_columns()
            self.file.set_cut_row_aside()
            if outdated:
                self.file.rewrite(text for text, _ in self.file.records() if text not in outdated)
            if left and self.run.mix and (lacking := self.file.lacking(self.columns)):
                self.file.rewrite(record.text for record in self.file.widened(self.file.records(), lacking))
            if left or not has_rows:
                self.record.save(self.run, self._started_in)
            self.file.append([])
        return left + list(self._faults), [row for name, row in errors.items() if name not in self._done]

    def _read(self) -> tuple[bool, dict[str, Row], set[str]]:
        """Whether there are rows, the error rows that still hold, and the text of those that do not."""
        locate, has_rows = Locator(self._started_in), False
        errors, outdated = {}, set()
        for text, row in self.file.records():
            if row is None:
                continue
            has_rows, place = True, address(row["image"], locate)
            name = self._images.get(place)
            is_our_error = (row.get("error") or "").startswith("Cannot ")
            if name is None:
                if _has_failed(row) and is_our_error and os.path.isdir(place):  # a folder that was absent
                    outdated.add(text)
            elif not _has_failed(row):
                self._done.add(name)
                if is_our_error:
                    self._faults[name] = row
            elif is_our_error and _may_work_now(name):
                outdated.add(text)
                self._notes[name] = _notes(row)
            else:
                errors[name] = {"image": name, "error": row["error"]}
        return has_rows, errors, outdated

    def _check_columns(self) -> None:
        lacking = self.file.lacking(self.columns)
        problem = f"{self.file.path} has no columns for {', '.join(lacking)}"
        if set(lacking) - set(_NEWER_DETAILS):
            raise InputError(f"{problem} in its header line: pass --mix to add them, or choose another output.")
        if lacking:
            logger.warning(f"{problem}, so they are left out: pass --mix to add them.")

    def write(self, rows: Sequence[Row]) -> None:
        for row in rows:
            if (old := self._faults.get(row["image"])) and old["error"] != row.get("error"):
                self._new_errors[old["image"]] = row.get("error")
        with self.record.turn:
            # A person may have saved the file, or another process may have died within a row.
            if not self.file.is_as_we_left_it(self.run.processes > 1):
                self.file.learn_encoding(self._images.values())
                self._done |= {name for name, _ in self._stored()}
                self.file.set_cut_row_aside()
            new = [self._to_store(row) for row in rows if row["image"] not in self._done]
            self.ledger.add(new)
            self.file.append(new)

    def _to_store(self, row: Row) -> Row:
        name = row["image"]
        is_findable = is_url(name) or self._started_in == os.getcwd()
        return row | self._notes.get(name, {}) | {"image": name if is_findable else os.path.abspath(name)}

    def _with_new_error(self, record: Record) -> str:
        if record.row is None or record.row["image"] not in self._new_errors:
            return record.text
        row = record.row | {"error": self._new_errors[record.row["image"]]}
        return self.file.format({key: value for key, value in row.items() if key != "error" or value}, record)


class _Replacing(_RowOutput):
    """New rows gather in a draft, and the old file stands until that is whole. The same command resumes a draft."""

    @contextmanager
    def opened(self) -> Iterator[None]:
        with self.record.sole_run(self.run):
            yield
            if not any(row.get("caption") for row in self.draft.rows()):
                raise InputError(f"No image could be captioned, so {self.file.path} was not replaced.")
            with self.record.turn:
                self._replace()

    def take_up(self, names: list[str]) -> tuple[list[str], list[Row]]:
        self._is_junk = False
        self.file.learn_encoding(names)  # a file that a spreadsheet has saved may hold corrections, so it is no junk
        try:
            self._find_images(names)
            self._rows_at_start = {hash((row["image"], row.get("caption"))) for row in self.file.rows()}
        except InputError as error:
            self._is_junk = True
            if b"reviewed" in self.file.path.read_bytes().replace(b"\0", b"").lower():
                cause = str(error).removesuffix(self.file.remedy)
                raise InputError(f"{cause.strip()} Mend it first, since the file has reviewed rows to keep.") from None
        job = hashlib.sha256(ascii((self.run.settings, os.getcwd(), names)).encode()).hexdigest()[:16]
        self.draft = JsonLines(self.record.folder / f"draft-{job}.jsonl", self.record)
        for other in set(self.record.folder.glob("draft-*.jsonl")) - {self.draft.path}:
            other.unlink()
        self.draft.path.touch()
        self.draft.rewrite(text for text, row in self.draft.records() if row and "error" not in row)
        if done := {row["image"] for row in self.draft.rows()}:
            logger.warning(f"An earlier run with --overwrite stopped after {len(done):,} images, and goes on.")
        self.draft.append([])
        return [name for name in names if name not in done], []

    def corrections(self) -> dict[str, Row]:
        return {} if self._is_junk else super().corrections()

    def write(self, rows: Sequence[Row]) -> None:
        with writing(self.file.path):
            self.ledger.add(row for row in rows if not row.get("reviewed"))
            self.draft.append(rows)

    def _replace(self) -> None:
        theirs, notes = self._what_stays()
        fields = chain(self.columns, *theirs.values(), *notes.values())
        fresh = row_file(self.file.path, dict.fromkeys(fields))
        if theirs:
            logger.warning(f"{len(theirs):,} rows of {self.file.path} are a person's, and stay as they are.")

        def texts() -> Iterator[str]:
            yield fresh.header()
            for row in self.draft.rows():
                name = row["image"]
                yield fresh.format(theirs.pop(name, row | notes.get(name, {})))
            yield from map(fresh.format, theirs.values())

        self.file.path.touch()
        fresh.rewrite(texts())
        self.record.save(self.run, os.getcwd())
        self.draft.path.unlink()

    def _what_stays(self) -> tuple[dict[str, Row], dict[str, Row]]:
        """A person's rows, those that they added during the run too, and the fields that they added to the others."""
        theirs: dict[str, Row] = {}
        notes: dict[str, Row] = {}
        if self._is_junk:
            keep = shutil.copyfile(self.file.path, self.record.folder / f"replaced{self.file.path.suffix}")
            logger.warning(f"The rows of {self.file.path} could not be read. The old file is now {keep}.")
            return theirs, notes
        self.file.learn_encoding(self._images.values())
        locate = Locator(self._started_in)
        for name, stored in self._stored():
            row = marked(stored, self.ledger)
            if row.get("reviewed") or hash((row["image"], row.get("caption"))) not in self._rows_at_start:
                name = name or (row["image"] if self._started_in == os.getcwd() else locate(row["image"]))
                theirs[name] = row | {"image": name}
            elif name is not None and (own := _notes(row)):
                notes[name] = own
        self.file.set_cut_row_aside()
        return theirs, notes

"""A text file of rows. What is in it stays, in the form in which its user last saved it."""

import errno
import logging
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ...core.errors import InputError
from ...files import atomically, find_encoding, is_unicode, writing
from ..batching import Row
from ..inputs.listing import is_url
from .run_record import RunRecord

logger = logging.getLogger(__name__)

_BOM = "\ufeff"
_PARTS_OF_LETTERS = bytes(range(128, 256))
_MARK_BYTES = 1024


class Record(NamedTuple):
    """A piece of the file, with its line end. A header, a title and a blank line have no row."""

    text: str
    row: Row | None = None


class CutRowError(Exception):
    """The file ends in the middle of a row, whose text this holds."""


class RowFile(ABC):
    """Whoever changes the file holds `record.turn` meanwhile. A format gives `parse` and `format`."""

    newline = "\n"
    remedy = "Mend it, choose another output, or caption again with --overwrite."

    def __init__(self, path: Path, record: RunRecord | None = None) -> None:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not an ordinary file: choose another output.")
        self.path = path
        self.record = record or RunRecord(path)
        self.encoding = "utf_8"
        self.cut_row = ""  # as the last reading found it
        self._bom = ""
        self._mark = (0, b"")  # where our last append ended, and the bytes before that
        self._raw_names = self.record.folder / "names-are-not-unicode"

    @abstractmethod
    def parse(self, lines: Iterator[str]) -> Iterator[Record]:
        """All of the lines, as records. Raises CutRowError at the end, or what `refusal` gives."""

    @abstractmethod
    def format(self, row: Row, old: Record | None = None) -> str:
        """A row's text, with its line end. It is to take the place of `old`."""

    def header(self) -> str:
        return ""

    def lacking(self, fields: Iterable[str]) -> list[str]:
        """The fields for which the file has no place."""
        return []

    def widened(self, records: Iterable[Record], fields: list[str]) -> Iterator[Record]:
        """The file's records with a place for the fields that it lacks. The caller must rewrite it with them."""
        yield from records

    def refusal(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {cause}. {self.remedy}")

    def learn_encoding(self, names: Iterable[str] = ()) -> None:
        """A spreadsheet may have saved the file in another encoding, which new rows must then share."""
        if self.size() and all(map(is_unicode, names)) and not self._raw_names.exists():
            content = self.path.read_bytes().rstrip(_PARTS_OF_LETTERS)
            self.encoding = find_encoding(content, str(self.path))
            if self.encoding in ("utf_16", "utf_32"):  # these would write a byte order mark before each batch
                self.encoding += "_le" if content.startswith(b"\xff") else "_be"

    def records(self) -> Iterator[Record]:
        self.cut_row = ""
        try:
            yield from self.parse(self._lines())
        except CutRowError as cut:
            self.cut_row = cut.args[0]
            yield Record(self.cut_row)

    def rows(self) -> Iterator[Row]:
        return (record.row for record in self.records() if record.row is not None)

    def working_folder(self, images: Iterable[str] = ()) -> str:
        """Where the relative names of images start from. The addresses of a run's `images` may help to tell."""
        names = (row["image"] for row in self.rows() if row.get("caption"))
        relative = (name for name in names if not (os.path.isabs(name) or is_url(name)))
        return self.record.working_folder(next(relative, None), images)

    def _lines(self) -> Iterator[str]:
        if self.size():
            with self.path.open(encoding=self.encoding, errors="surrogateescape", newline="") as file:
                first = file.readline()
                self._bom = _BOM if first.startswith(_BOM) else ""
                if first := first.removeprefix(_BOM):
                    yield first
                yield from file

    def set_cut_row_aside(self) -> None:
        """A crash and a slip in an editor can leave the same half row, so it is moved and not deleted."""
        if not self.cut_row:
            return
        keep, tail = self.record.folder / "cut-rows.txt", self._encode(self.cut_row)
        with writing(keep), keep.open("ab") as file:
            file.write(tail + self._encode("\n"))
        os.truncate(self.path, self.size() - len(tail))
        self.cut_row = ""
        logger.warning(f"The last row of {self.path} was cut short. It is now in {keep}, and its image is done again.")

    def is_as_we_left_it(self, is_shared: bool) -> bool:
        """Whether nothing has changed since our last append, but for whole rows of processes that share the file."""
        end, before = self._mark
        if not end or (self.size() != end and not is_shared):
            return False
        return self._bytes_before(end, len(before)) == before and self._ends_with(self.newline)

    def append(self, rows: Sequence[Row]) -> None:
        """Add all of the rows on a new line or, if the disk is full, none of them."""
        text, size = "".join(map(self.format, rows)), self.size()
        if not any(line.strip() for line in self._lines()):
            text = self.header() + text
        elif self._ends_with("\r") and self.newline == "\r\n":
            text = "\n" + text
        elif not (self._ends_with("\n") or self._ends_with("\r")):
            text = self.newline + text
        content = self._encode(text)
        if content or not self.path.exists():
            try:
                with writing(self.path), self.path.open("ab") as file:
                    file.write(content)
            except OSError:
                if self.size() > size:
                    os.truncate(self.path, size)
                raise
        end = size + len(content)
        self._mark = end, self._bytes_before(end, min(end, _MARK_BYTES))

    def rewrite(self, texts: Iterable[str]) -> None:
        """Replace the file in one step, so that a crash or a full disk leaves the old one whole."""
        real = self.path.resolve()
        if not os.access(real, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(self.path))
        with atomically(real, sync=True) as scratch:
            with scratch.open("wb") as file:
                file.write(self._encode(self._bom))
                file.writelines(map(self._encode, texts))
            shutil.copymode(real, scratch)

    def _encode(self, text: str) -> bytes:
        try:
            return text.encode(self.encoding)
        except UnicodeEncodeError as error:
            letter = text[error.start]
            if is_unicode(letter) or self.encoding != "utf_8":
                raise InputError(f"The encoding of {self.path} has no {letter!r}: save the file as UTF-8.") from None
        self._raw_names.touch()  # or a reader would take a name's own bytes for the sign of another encoding
        return text.encode(self.encoding, "surrogateescape")

    def size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def _ends_with(self, text: str) -> bool:
        ending = self._encode(text)
        return self._bytes_before(self.size(), len(ending)) == ending

    def _bytes_before(self, end: int, count: int) -> bytes:
        if not 0 < count <= end <= self.size():
            return b""
        with self.path.open("rb") as file:
            file.seek(end - count)
            return file.read(count)

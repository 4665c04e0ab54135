"""A text file of rows that runs append to. What is in it stays, in the form in which its user last saved it."""

import logging
import os
import unicodedata
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ...files import find_encoding, is_unicode, writing
from ...models.errors import InputError
from ..captioner import Row
from ..listing import Locator, is_url
from .base import Output, Run
from .run_record import RunRecord

logger = logging.getLogger(__name__)

_BOM = "\ufeff"
_PARTS_OF_LETTERS = bytes(range(128, 256))


class CutRowError(Exception):
    """The file ends in the middle of a row, whose text this holds."""


class RowFile(Output):
    """The processes of a run append in turn, a whole batch at a time. A format gives `parse` and `format`."""

    newline = "\n"

    def __init__(self, path: Path, run: Run) -> None:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not an ordinary file: choose another output.")
        self.path, self.run = path, run
        self.record = RunRecord(path, run)
        self.encoding = "utf_8"
        self._started_in = os.getcwd()
        self._held_back: list[Row] | None = None  # error rows, while an output that is to be replaced still stands

    @abstractmethod
    def parse(self, lines: Iterator[str]) -> Iterator[Row]:
        """The rows in the file's lines. Raises CutRowError at the end, or what `refusal` gives."""

    @abstractmethod
    def format(self, row: Row) -> str:
        """A row's text, with its line end."""

    def header(self) -> str:
        return ""

    def refusal(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {cause}. Mend it, choose another output, or pass --overwrite.")

    @contextmanager
    def opened(self) -> Iterator[None]:
        with self.record.sole_run():
            yield
        if self._held_back is not None:
            raise InputError(f"No image could be captioned, so {self.path} was not replaced.")

    def take_up(self, names: list[str]) -> tuple[list[str], list[Row]]:
        if self.run.overwrite and self._size():
            self._held_back = []
            return names, []
        locate = Locator()
        left = {locate(name): name for name in names}
        errors = []
        with self.record.turn:
            self.learn_encoding(names)
            first = next(self._captioned_names(), None)
            self._started_in = self.record.working_folder(first, left)
            locate_stored, stored = Locator(self._started_in), 0
            for row in self.stored_rows():
                stored += 1
                name = _pop_image(left, row["image"], locate_stored)
                if name is not None and row.get("error") and not row.get("caption"):
                    errors.append(row | {"image": name})
            if stored:
                self.record.check(adding=bool(left))
            if left or not stored:
                self.record.save(self._started_in)
            self._append("")
        return list(left.values()), errors

    def _captioned_names(self) -> Iterator[str]:
        """Those that depend on the working folder."""
        names = (row["image"] for row in self.stored_rows() if not row.get("error"))
        return (name for name in names if not (os.path.isabs(name) or is_url(name)))

    def write(self, rows: Sequence[Row]) -> None:
        if self._held_back is not None:
            self._held_back += rows
            if all("error" in row for row in rows):
                return
            rows, self._held_back = self._held_back, None
            os.truncate(self.path, 0)
            self.record.save(self._started_in)
        if self._started_in != os.getcwd():
            rows = [row if is_url(row["image"]) else row | {"image": os.path.abspath(row["image"])} for row in rows]
        self.add(rows)

    def add(self, rows: Sequence[Row]) -> None:
        with self.record.turn:
            if not self._ends_with(self.newline):  # another process may have died in the middle of a row
                self.check_rows()
            self._append("".join(map(self.format, rows)))

    def check_rows(self) -> None:
        for _ in self.stored_rows():
            pass

    def learn_encoding(self, names: list[str]) -> None:
        """A spreadsheet may have saved the file in another encoding, which new rows must then share."""
        if self._size() and all(map(is_unicode, names)):
            content = self.path.read_bytes().rstrip(_PARTS_OF_LETTERS)
            self.encoding = find_encoding(content, str(self.path))
            if self.encoding in ("utf_16", "utf_32"):  # these would write a byte order mark before each batch
                self.encoding += "_le" if content.startswith(b"\xff") else "_be"

    def stored_rows(self) -> Iterator[Row]:
        try:
            yield from self.parse(self.lines())
        except CutRowError as cut:
            self._set_aside(self._encode(cut.args[0]))

    def lines(self) -> Iterator[str]:
        if self._size():
            with self.path.open(encoding=self.encoding, errors="surrogateescape", newline="") as file:
                if first := file.readline().removeprefix(_BOM):
                    yield first
                yield from file

    def _set_aside(self, tail: bytes) -> None:
        """A crash and a slip in an editor can leave the same half row, so it is moved and not deleted."""
        keep = self.record.folder / "cut-rows.txt"
        with writing(keep), keep.open("ab") as file:
            file.write(tail + self._encode("\n"))
        os.truncate(self.path, self._size() - len(tail))
        logger.warning(f"The last row of {self.path} was cut short. It is now in {keep}, and its image is done again.")

    def _append(self, text: str) -> None:
        """Add all of the text on a new line or, if the disk is full, none of it."""
        size = self._size()
        if not any(line.strip() for line in self.lines()):
            text = self.header() + text
        elif self._ends_with("\r") and self.newline == "\r\n":
            text = "\n" + text
        elif not (self._ends_with("\n") or self._ends_with("\r")):
            text = self.newline + text
        content = self._encode(text)
        if not content and self.path.exists():
            return
        with writing(self.path):
            try:
                with self.path.open("ab") as file:
                    file.write(content)
            except OSError:
                if self._size() > size:
                    os.truncate(self.path, size)
                raise

    def _encode(self, text: str) -> bytes:
        try:
            return text.encode(self.encoding, "surrogateescape")
        except UnicodeEncodeError as error:
            letter = text[error.start]
            raise InputError(f"The encoding of {self.path} has no {letter!r}: save the file as UTF-8.") from None

    def _size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def _ends_with(self, text: str) -> bool:
        ending = self._encode(text)
        if self._size() < len(ending):
            return False
        with self.path.open("rb") as file:
            file.seek(-len(ending), os.SEEK_END)
            return file.read() == ending


def _pop_image(images: dict[str, str], stored_name: str, locate: Locator) -> str | None:
    """Take out the image that a row names, even if an editor has padded the name or composed its accents anew."""
    address = locate(stored_name)
    if address not in images and not os.path.lexists(address):
        spellings = (locate(unicodedata.normalize(form, stored_name.strip())) for form in ("NFC", "NFD"))
        address = next((each for each in spellings if each in images), address)
    return images.pop(address, None)

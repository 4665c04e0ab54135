"""Where rows of captions go: a JSON Lines or CSV file, or a .txt beside each image. A later run takes each up again."""

import csv
import hashlib
import io
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..files import atomically, cache_folder
from ..models.errors import InputError

Row = dict[str, Any]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def row_text(row: Row) -> str:
    """Text stays readable, unless a file's name is not valid Unicode: only escapes can carry that."""
    text = json.dumps(row, ensure_ascii=False)
    return json.dumps(row) if any("\ud800" <= letter <= "\udfff" for letter in row["image"]) else text


class Output:
    """Keeps nothing."""

    def take_up(self, names: list[str]) -> tuple[list[str], list[Row]]:
        """The images that are still to do, and the error rows of the others."""
        return names, []

    def write(self, rows: Sequence[Row]) -> None:
        """Keep a batch's rows."""

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other runs out."""
        yield


class JsonLines(Output):
    """The processes of a run append to one file, a whole batch at a time."""

    header, row_start = b"", b'{"image": "'

    def __init__(self, path: Path, overwrite: bool, rank: int, processes: int) -> None:
        if overwrite and processes > 1:
            raise InputError(f"Several processes cannot start {path} afresh: delete it, and leave out --overwrite.")
        self.path, self.overwrite, self.rank = path, overwrite, rank
        self.turn = FileLock(path.with_name(f".{path.name}.lock")) if processes > 1 else nullcontext()
        self.whole = 0  # the bytes that are known to be whole rows

    def encode(self, row: Row) -> bytes:
        return f"{row_text(row)}\n".encode()

    def decode(self, record: bytes) -> Row:
        row = json.loads(record)
        if not isinstance(row["image"], str) or not row.keys() & {"caption", "error"}:
            raise KeyError("caption")
        return row

    def records(self, file: io.BufferedRandom) -> Iterator[bytes]:
        return iter(file)

    def is_cut(self, record: bytes) -> bool:
        if record.endswith(b"\n") or not self.row_start.startswith(record[: len(self.row_start)]):
            return False
        try:
            json.loads(record)
        except ValueError:
            return True
        return False

    @contextmanager
    def held(self) -> Iterator[None]:
        name = hashlib.sha256(os.fsencode(self.path.resolve())).hexdigest()[:24]
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            try:
                stack.enter_context(FileLock(cache_folder("locks") / f"{name}-{self.rank}", timeout=0))
            except Timeout:
                raise InputError(f"Another run is writing {self.path}: wait for it, or choose another.") from None
            yield

    def _new_rows(self) -> Iterator[Row]:
        """The rows not yet read. A last one that a crash cut short is removed."""
        with self.path.open("a+b") as file:
            file.seek(self.whole)
            if self.whole == 0:
                if (start := file.read(len(self.header))) != self.header:
                    if not self.header.startswith(start):
                        raise self._foreign()
                    file.write(self.header[len(start) :])
                self.whole = file.seek(len(self.header))
            for record in self.records(file):
                if self.is_cut(record):
                    file.truncate(self.whole)
                    return
                try:
                    yield self.decode(record)
                except (ValueError, KeyError, TypeError, csv.Error):
                    raise self._foreign() from None
                self.whole += len(record) + (0 if record.endswith(b"\n") else file.write(b"\n"))

    def _foreign(self) -> ValueError:
        return InputError(f"{self.path} holds other things than such rows: choose another output, or pass --overwrite.")

    def take_up(self, names: list[str]) -> tuple[list[str], list[Row]]:
        if self.overwrite:
            self.path.unlink(missing_ok=True)
        left, errors = {os.path.abspath(name): name for name in names}, []
        with self.turn:
            for row in self._new_rows():
                if left.pop(os.path.abspath(row["image"]), None) is not None and "error" in row:
                    errors.append(row)
        return list(left.values()), errors

    def write(self, rows: Sequence[Row]) -> None:
        with self.turn:
            for _ in self._new_rows():  # another process may have died in the middle of a row
                pass
            with self.path.open("ab") as file:
                self.whole += file.write(b"".join(map(self.encode, rows)))


class Csv(JsonLines):
    """No cell can be taken for a formula: such a path gains `./`, and such a text an apostrophe."""

    def __init__(self, path: Path, overwrite: bool, rank: int, processes: int, more: Sequence[str]) -> None:
        super().__init__(path, overwrite, rank, processes)
        self.columns = ["image", "caption", "error", *more]
        self.header = ",".join(self.columns).encode() + b"\r\n"

    def encode(self, row: Row) -> bytes:
        cells = []
        for column in self.columns:
            value = row.get(column, "")
            cell = json.dumps(value, ensure_ascii=False) if isinstance(value, list) else str(value)
            cells.append(("./" if column == "image" else "'") + cell if cell.startswith(_FORMULA_STARTS) else cell)
        csv.writer(text := io.StringIO()).writerow(cells)
        return text.getvalue().encode(errors="surrogateescape")

    def decode(self, record: bytes) -> Row:
        (cells,) = csv.reader(io.StringIO(record.decode(errors="surrogateescape"), newline=""))
        return {column: cell for column, cell in zip(self.columns, cells, strict=True) if cell or column == "image"}

    def records(self, file: io.BufferedRandom) -> Iterator[bytes]:
        record = b""
        for line in file:
            record += line
            if record.count(b'"') % 2 == 0:  # else the line ends inside a cell
                yield record
                record = b""
        if record:
            yield record

    def is_cut(self, record: bytes) -> bool:
        return not record.endswith(b"\n") or record.count(b'"') % 2 == 1


class Sidecars(Output):
    """`photo.txt` for `photo.jpg`, a caption a line. An image that has one is done."""

    def __init__(self, overwrite: bool, everyones: list[str]) -> None:
        self.overwrite, self.clashes, seen = overwrite, set(), set()
        for name in everyones:
            text = os.path.abspath(self._path(name))
            if text in seen or text == os.path.abspath(name):
                self.clashes.add(name)
            seen.add(text)

    @staticmethod
    def _path(name: str) -> str:
        return os.path.splitext(name)[0] + ".txt"

    def take_up(self, names: list[str]) -> tuple[list[str], list[Row]]:
        errors = [
            {"image": name, "error": f"{self._path(name)} cannot hold the caption of {name} too: rename the image."}
            for name in names
            if name in self.clashes
        ]
        own = (name for name in names if name not in self.clashes)
        return [name for name in own if self.overwrite or not os.path.lexists(self._path(name))], errors

    def write(self, rows: Sequence[Row]) -> None:
        for row in rows:
            if "caption" in row:
                lines = (each["caption"] + "\n" for each in (row, *row.get("alternatives", ())))
                try:
                    with atomically(Path(self._path(row["image"]))) as scratch:
                        scratch.write_text("".join(lines), encoding="utf-8")
                except OSError as error:
                    row["error"] = f"Cannot write {self._path(row['image'])}: {error.strerror}."

"""Rows as CSV. No cell can be taken for a formula: such a path gains `./`, and such a text an apostrophe."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from ..batching import Row
from ..inputs.listing import PADDING, QUOTES, is_image_name
from .row_file import CutRowError, Record, RowFile

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_DELIMITERS = ",;\t|"
_MAX_TITLE_LINES = 20
# Spreadsheets save true in the language of their menus, and people tick a cell in many ways.
_YES = {"true", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar", "sant", "sand", "prawda", "истина"}
_YES |= {"1", "x", "y", "yes", "ok", "✓", "✔"}


def _cell(column: str, value: Any) -> str:
    if value is None:
        return ""
    cell = json.dumps(value, ensure_ascii=False) if isinstance(value, list) else str(value)
    return ("./" if column == "image" else "'") + cell if cell.startswith(_FORMULA_STARTS) else cell


def _value(column: str, cell: str) -> Any:
    """What `_cell` was given, or what a person means by what they typed. None for an empty or spoilt cell."""
    if column == "keywords":
        return _keywords(cell)
    if not cell.strip():
        return None
    if column in ("review", "reviewed"):
        return cell.strip(PADDING).lower() in _YES
    try:
        if column in ("confidence", "trust"):
            return float(cell.replace(",", "."))
        if column in ("alternatives", "phrases"):
            return json.loads(cell)
    except (ValueError, RecursionError):
        return None
    return cell.removeprefix("'") if column != "image" and cell[1:].startswith(_FORMULA_STARTS) else cell


def _keywords(cell: str) -> list[str]:
    """From `["dog", "red ball"]`, or `dog, red ball`."""
    with suppress(ValueError, RecursionError):
        if isinstance(words := json.loads(cell), list):
            return [str(word) for word in words]
    words = (word.strip(PADDING + QUOTES + "[]\r") for word in re.split(r"[,;\n]", cell))
    return [word for word in words if word]


class CsvTable(RowFile):
    """New rows follow the file's own columns, delimiter and line ends. A file that is new gets `columns`."""

    newline = "\r\n"

    def __init__(self, path: Path, columns: Iterable[str]) -> None:
        super().__init__(path)
        self.columns = list(columns)
        self.delimiter = ","
        self._header_line = ""

    def header(self) -> str:
        return self._line([_cell("", column) for column in self.columns])

    def format(self, row: Row, old: Record | None = None) -> str:
        cells = [_cell(column, row.get(column)) for column in self.columns]
        if old is not None and old.row is not None:
            old_cells = next(csv.reader([old.text], delimiter=self.delimiter))
            for place, (column, cell) in enumerate(zip(self.columns, old_cells, strict=False)):
                if row.get(column) == old.row.get(column):
                    cells[place] = cell
        return self._line(cells)

    def _line(self, cells: list[str]) -> str:
        text = io.StringIO()
        csv.writer(text, delimiter=self.delimiter).writerow(cells)
        return text.getvalue().removesuffix("\r\n") + self.newline

    def lacking(self, fields: Iterable[str]) -> list[str]:
        return [field for field in fields if field not in self.columns]

    def widened(self, records: Iterable[Record], fields: list[str]) -> Iterator[Record]:
        for text, row in records:
            if row is not None or text == self._header_line:
                body = text.rstrip("\r\n")
                cells = fields if row is None else [""] * len(fields)
                text = self.delimiter.join([body, *cells]) + text.removeprefix(body)
            yield Record(text, row)
        self.columns += fields

    def parse(self, lines: Iterator[str]) -> Iterator[Record]:
        top = self._read_header(lines)
        yield from map(Record, top)
        number = len(top)
        record: list[str] = []  # the lines of the row that is being read

        def noted() -> Iterator[str]:
            for line in lines:
                record.append(line)
                yield line

        try:
            for cells in csv.reader(noted(), delimiter=self.delimiter, strict=True):
                text = "".join(record)
                yield Record(text, self._row(cells, text, number + 1) if any(map(str.strip, cells)) else None)
                number += len(record)
                record.clear()
        except csv.Error as error:
            text = "".join(record)
            if "end of data" in str(error) and self.newline not in text and not self._holds_rows(text):
                raise CutRowError(text) from None
            raise self.refusal(number + 1, "a quote is stray or not closed, or a cell is too long") from None

    def _read_header(self, lines: Iterator[str]) -> list[str]:
        """Learn the file's form, and give its lines down to the header. A title may stand above that."""
        top = []
        for line in islice(lines, _MAX_TITLE_LINES):
            top.append(line)
            if self._is_all(line) and not line.endswith(("\n", "\r")) and self.header().startswith(line):
                raise CutRowError(line)
            for delimiter in _DELIMITERS:
                cells = next(csv.reader([line[:10_000]], delimiter=delimiter), [])
                columns = [cell.strip(PADDING + '"').lower() for cell in cells]
                if "image" in columns and "caption" in columns:
                    self.columns, self.delimiter, self._header_line = columns, delimiter, line
                    if not (self._is_all(line) and line.endswith("\r")):  # that may be half of a line end
                        self.newline = line[len(line.rstrip("\r\n")) :] or self.newline
                    return top
        if "".join(top).strip() or next(lines, None) is not None:
            raise self.refusal(1, "there is no header with the columns image and caption")
        return top

    def _is_all(self, line: str) -> bool:
        return len(line) == self.size()

    def _row(self, cells: list[str], text: str, number: int) -> Row:
        if len(cells) < len(self.columns) and not text.endswith(("\n", "\r")):
            raise CutRowError(text)
        if self._holds_rows(text):
            raise self.refusal(number, "a stray quote joins this row to the next ones")
        named = dict(zip(self.columns, cells, strict=False))
        if len(cells) > len(self.columns) or "image" not in named or "caption" not in named:
            raise self.refusal(number, f"the header has {len(self.columns)} cells, and this row {len(cells)}")
        row = {"image": named.pop("image")}
        for column, cell in named.items():
            if (value := _value(column, cell)) is not None:
                row[column] = value
        return row

    def _holds_rows(self, text: str) -> bool:
        """Whether a later line of one row's text looks like a row itself."""
        later_lines = text.replace("\r", "\n").split("\n")[1:]
        return any(is_image_name(cell) for line in later_lines for cell in line.split(self.delimiter)[:-1])

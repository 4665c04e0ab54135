"""Rows as CSV. No cell can be taken for a formula: such a path gains `./`, and such a text an apostrophe."""

import csv
import io
import json
import logging
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ..captioner import Row
from ..listing import PADDING, is_image_name
from .base import Run
from .row_file import CutRowError, RowFile

logger = logging.getLogger(__name__)

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_DELIMITERS = ",;\t|"
_MAX_TITLE_LINES = 20
_VERDICTS = ["trust", "review", "kind"]  # the first release's `details` lacked these


def _columns(settings: dict[str, object]) -> list[str]:
    columns = ["image", "caption", "error"]
    if settings.get("details"):
        columns += ["confidence", "boxes"]
    if settings.get("num_return_sequences", 1) != 1:
        columns += ["alternatives"]
    if settings.get("details"):
        columns += _VERDICTS
    if settings.get("keywords"):
        columns += ["keywords"]
    return columns


class CsvTable(RowFile):
    """New rows follow the file's own columns, delimiter and line ends."""

    newline = "\r\n"

    def __init__(self, path: Path, run: Run) -> None:
        super().__init__(path, run)
        self.columns = _columns(run.settings)
        self.delimiter = ","

    def header(self) -> str:
        return self.delimiter.join(self.columns) + self.newline

    def format(self, row: Row) -> str:
        cells = []
        for column in self.columns:
            value = row.get(column, "")
            cell = json.dumps(value, ensure_ascii=False) if isinstance(value, list) else str(value)
            cells.append(("./" if column == "image" else "'") + cell if cell.startswith(_FORMULA_STARTS) else cell)
        text = io.StringIO()
        csv.writer(text, delimiter=self.delimiter).writerow(cells)
        return text.getvalue().removesuffix("\r\n") + self.newline

    def take_up(self, names: list[str]) -> tuple[list[str], list[Row]]:
        left, errors = super().take_up(names)
        if left and (absent := [column for column in _VERDICTS if column in self._absent()]):
            logger.warning(f"{self.path} has no columns for {', '.join(absent)}, so they are left out.")
        return left, errors

    def _absent(self) -> list[str]:
        return [column for column in _columns(self.run.settings) if column not in self.columns]

    def parse(self, lines: Iterator[str]) -> Iterator[Row]:
        number = self._read_header(lines)
        record: list[str] = []  # the lines of the row that is being read

        def noted() -> Iterator[str]:
            for line in lines:
                record.append(line)
                yield line

        try:
            for cells in csv.reader(noted(), delimiter=self.delimiter, strict=True):
                if any(cell.strip() for cell in cells):
                    yield self._row(cells, "".join(record), number + 1)
                number += len(record)
                record.clear()
        except csv.Error as error:
            text = "".join(record)
            if "end of data" in str(error) and self.newline not in text and not self._holds_rows(text):
                raise CutRowError(text) from None
            raise self.refusal(number + 1, "a quote is stray or not closed, or a cell is too long") from None

    def _read_header(self, lines: Iterator[str]) -> int:
        """Learn the file's form, and give the number of its header's line. A title may stand above it."""
        above = ""
        for number, line in enumerate(islice(lines, _MAX_TITLE_LINES), 1):
            for delimiter in _DELIMITERS:
                cells = next(csv.reader([line[:10_000]], delimiter=delimiter), [])
                columns = [cell.strip(PADDING + '"').lower() for cell in cells]
                if "image" in columns and "caption" in columns and not self._is_cut_header(line):
                    self._adopt(columns, delimiter, line, number)
                    return number
            above += line
        if self._is_cut_header(above):
            raise CutRowError(above)
        if above.strip() or next(lines, None) is not None:
            raise self.refusal(1, "there is no header with the columns image and caption")
        return 0

    def _is_cut_header(self, text: str) -> bool:
        is_whole_file = bool(text) and len(text) == self.path.stat().st_size
        return is_whole_file and not text.endswith("\n") and self.header().startswith(text)

    def _adopt(self, columns: list[str], delimiter: str, line: str, number: int) -> None:
        self.columns, self.delimiter = columns, delimiter
        self.newline = line[len(line.rstrip("\r\n")) :] or self.newline
        if absent := [column for column in self._absent() if column not in _VERDICTS]:
            raise self.refusal(number, f"the header has no column for {', '.join(absent)}")

    def _row(self, cells: list[str], text: str, number: int) -> Row:
        if len(cells) < len(self.columns) and not text.endswith(("\n", "\r")):
            raise CutRowError(text)
        if self._holds_rows(text):
            raise self.refusal(number, "a stray quote joins this row to the next ones")
        row = dict(zip(self.columns, cells, strict=False))
        if len(cells) > len(self.columns) or not {"image", "caption"} <= row.keys():
            raise self.refusal(number, f"the header has {len(self.columns)} cells, and this row {len(cells)}")
        return {"image": row["image"]} | {key: row[key] for key in ("caption", "error") if row.get(key, "").strip()}

    def _holds_rows(self, text: str) -> bool:
        """Whether a later line of one row's text looks like a row itself."""
        later_lines = re.split("[\r\n]", text)[1:]
        return any(is_image_name(cell) for line in later_lines for cell in line.split(self.delimiter)[:-1])

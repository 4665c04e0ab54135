"""Read text files, JSON and tables as people, Windows and spreadsheets save them."""

import csv
import gzip
import io
import json
import re
import zlib
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...files import decode_text
from .collection import check_length, naming
from .photos import is_image_name

MAX_UNPACKED_BYTES = 256 * 2**20  # of a gzipped file, or of one member of a tar file
MAX_NESTING = 100
TOO_DEEP = f"Its values are nested deeper than the limit of {MAX_NESTING} levels."

_DELIMITERS = ",\t;|"


def plain_suffix(path: Path) -> str:
    """`.tsv` for `x.TSV` and for `x.tsv.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_source(path: Path) -> str:
    """The text of a file, gzipped or not."""
    content = path.read_bytes()
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_UNPACKED_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{path} is not a whole gzip file: {error}") from None
        if len(content) > MAX_UNPACKED_BYTES:
            raise InputError(f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes: unpack it first.")
    return decode_text(content, str(path))


def parse_json(text: str, source: object, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{source} is not valid JSON at line {first_line + error.lineno - 1}: {error.msg}.") from None
    except RecursionError:
        raise InputError(f"{source}: {TOO_DEEP}") from None
    except ValueError:
        raise InputError(f"{source} holds a number with too many digits.") from None


def load_json(path: Path) -> Any:
    """A JSON file's value, or the list of the lines of a JSON Lines file."""
    text = read_source(path)
    if not re.match(r"\s*\{.*\}[ \t]*\n\s*\{", text):
        value = parse_json(text, path)
        return [value] if plain_suffix(path) != ".json" and isinstance(value, dict) else value
    rows = []
    for number, line in enumerate(text.split("\n"), start=1):
        if line.strip():
            rows.append(row := parse_json(line, path, number))
            if isinstance(row, dict):
                row.pop("traces", None)  # the mouse movements in Localized Narratives, which would fill the memory
    return rows


def _rows(text: str, delimiter: str, *, strict: bool = True) -> list[list[str]]:
    if '"' in text:  # spaces around a quoted cell are padding
        edge = re.escape(delimiter)
        text = re.sub(rf'(?m)(?:^|(?<={edge})) *("(?:[^"]|"")*+") *(?={edge}|$)', r"\1", text)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, strict=strict)
    return [row for row in reader if any(cell.strip() for cell in row)]


def split_table(text: str, source: object) -> tuple[list[list[str]], str]:
    """The rows that are not blank, and the delimiter.

    Quotes follow CSV's rules. Where they break them, or would swallow other rows, they are text.
    """
    text = re.sub(r'(?i)\A"?sep=."?\n', "", text)
    with naming(source):
        delimiter = max(_DELIMITERS, key=lambda each: _fit(text[:50_000], each))
        rows = _whole_table(text, delimiter) or [row for line in text.split("\n") for row in _line(line, delimiter)]
        check_length(max((len(cell) for row in rows for cell in row), default=0))
    return rows, delimiter


def _fit(text: str, delimiter: str) -> tuple[int, int, bool]:
    """How often it leaves an image's name in its own cell, how many rows it makes equally wide, and if quotes fit."""
    table = _whole_table(text, delimiter)
    rows = table or [row for line in text.split("\n") for row in _rows(line, delimiter, strict=False)]
    rows = [row for row in rows if len(row) > 1]
    named = [row for row in rows if any(is_image_name(cell) and not re.search("[\t;|]", cell) for cell in row)]
    return len(named), max(Counter(map(len, rows)).values(), default=0), bool(rows and table)


def _whole_table(text: str, delimiter: str) -> list[list[str]] | None:
    def is_row(line: str) -> bool:
        return delimiter in line and (delimiter == "\t" or any(map(is_image_name, line.split(delimiter))))

    usual_limit = csv.field_size_limit(2**31 - 1)  # a long field must not pass for a stray quote
    try:
        rows = _rows(text, delimiter)
    except csv.Error:
        return None
    finally:
        csv.field_size_limit(usual_limit)
    inner_lines = (line for row in rows for cell in row if "\n" in cell for line in cell.split("\n")[1:])
    return None if any(map(is_row, inner_lines)) else rows


def _line(line: str, delimiter: str) -> list[list[str]]:
    with suppress(csv.Error):
        return _rows(line, delimiter)
    cells = line.split(delimiter)
    return [cells] if any(map(str.strip, cells)) else []


def read_columns(path: Path, needed: str) -> list[dict[str, str]]:
    """The rows under the header that names the `needed` column, by their columns' names in lower case."""
    text = read_source(path)
    if text.lstrip().partition("\n")[0].strip().lower() == needed:  # one column, so any separator is text
        rows, delimiter = [[line] for line in text.split("\n") if line.strip()], ""
    else:
        rows, delimiter = split_table(text, path)
    headers = ([re.sub(r"[ -]", "_", cell.strip().lower()) for cell in row] for row in rows[:20])
    start, header = next(((index, row) for index, row in enumerate(headers, start=1) if needed in row), (0, []))
    if not header:
        raise InputError(f"{path} has no column called {needed}.")
    for row in rows[start:]:
        if len(row) > len(header) and any(map(str.strip, row[len(header) :])):
            raise too_many_cells(path, row, len(header), delimiter)
    return [dict(zip(header, map(str.strip, row), strict=False)) for row in rows[start:]]


def too_many_cells(path: Path, row: list[str], columns: int, delimiter: str) -> InputError:
    return InputError(
        f"The row of {path} that begins {row[0]!r} has {len(row)} cells for {columns} columns: "
        f"put quotes around any cell that holds {delimiter!r}."
    )

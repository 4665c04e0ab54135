"""Read text files and tables as people, Windows and spreadsheets save them."""

import codecs
import csv
import io
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

from ..models.errors import InputError
from .photos import is_image_name

_DELIMITERS = ",\t;|"


def read_text(path: Path) -> str:
    """UTF-8 or UTF-16, with a byte order mark or without, or else Windows-1252. Lines end in a line feed."""
    raw = path.read_bytes()
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif raw[:200].count(0) > len(raw[:200]) // 4:
        encoding = "utf-16-le" if raw[1:200:2].count(0) > raw[:200:2].count(0) else "utf-16-be"
    else:
        encoding = "utf-8-sig"
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        try:
            # In a file that is partly UTF-8, Windows-1252 would garble those parts without a word.
            if encoding != "utf-8-sig" or not raw.decode("utf-8", "ignore").isascii():
                raise
            text = raw.decode("cp1252")
        except UnicodeDecodeError:
            line = raw.count(b"\n", 0, error.start) + 1
            raise InputError(f"{path} has an unknown or mixed encoding at line {line}: save it as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a\0")


def _rows(text: str, delimiter: str, *, quotes: bool = True, strict: bool = True) -> list[list[str]]:
    if quotes and '"' in text:  # spaces around a quoted cell are padding
        edge = re.escape(delimiter)
        text = re.sub(rf'(?m)(?:^|(?<={edge})) *("(?:[^"]|"")*+") *(?={edge}|$)', r"\1", text)
    quoting = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, quoting=quoting, strict=strict)  # type: ignore[arg-type]
    return [row for row in reader if any(cell.strip() for cell in row)]


def split_table(text: str) -> tuple[list[list[str]], str]:
    """The rows that are not blank, and the delimiter: the one that most often leaves an image's name in its own cell.

    Quotes follow CSV's rules. Where they break them, or would swallow other images' rows, they are text.
    """
    text = re.sub(r'(?i)\A"?sep=."?\n', "", text)

    def fit(delimiter: str) -> tuple[int, int]:
        lines = text[:50_000].split("\n")
        rows = [row for line in lines for row in _rows(line, delimiter, strict=False) if len(row) > 1]
        named = [row for row in rows if any(is_image_name(cell) and not re.search("[\t;|]", cell) for cell in row)]
        return len(named), max(Counter(map(len, rows)).values(), default=0)

    delimiter = max(_DELIMITERS, key=fit)
    with suppress(csv.Error):
        rows = _rows(text, delimiter)
        inner_lines = (line for row in rows for cell in row for line in cell.split("\n")[1:])
        if not any(delimiter in line and any(map(is_image_name, line.split(delimiter))) for line in inner_lines):
            return rows, delimiter
    return [row for line in text.split("\n") for row in _line(line, delimiter)], delimiter


def _line(line: str, delimiter: str) -> list[list[str]]:
    try:
        return _rows(line, delimiter)
    except csv.Error:
        return _rows(line, delimiter, quotes=False)

"""Read what `caption --output` wrote, as a person may since have corrected it. This changes no file."""

import logging
import os
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from ...core.errors import InputError
from ...files import PathLike
from ..batching import Row
from ..inputs.listing import Locator, is_url
from .csv_table import CsvTable
from .json_lines import JsonLines
from .ledger import Ledger, keywords_text
from .row_file import RowFile

logger = logging.getLogger(__name__)

REVIEWED = {"reviewed": True, "review": False}


def read_rows(output: PathLike) -> Iterator[Row]:
    """The rows of a .jsonl or .csv output, each with its `image` as an absolute path or a URL.

    A row that a person accepted or corrected, on the review page or in any editor, has `"reviewed": True`.
    A row that failed has no `caption`, and one whose caption a person deleted has an empty one.
    """
    file = open_output(output)
    locate, ledger = Locator(file.working_folder()), ledger_of(file)
    for row in file.rows():
        yield marked(row, ledger) | {"image": address(row["image"], locate)}
    warn_of_cut_row(file)


def row_file(output: PathLike, columns: Iterable[str] = ("image", "caption", "error")) -> RowFile:
    path = Path(output)
    if path.suffix.lower() not in (".jsonl", ".csv"):
        raise InputError(f"The output's name must end in .jsonl or .csv, unlike {path}.")
    return CsvTable(path, columns) if path.suffix.lower() == ".csv" else JsonLines(path)


def open_output(output: PathLike) -> RowFile:
    file = row_file(output)
    if not file.path.exists():
        raise InputError(f"There is no {file.path}: name a file that `hf-caption caption --output` wrote.")
    file.learn_encoding()
    return file


def warn_of_cut_row(file: RowFile) -> None:
    if file.cut_row:
        logger.warning(f"The last row of {file.path} has too few cells or is cut short, so it is left out.")


def ledger_of(file: RowFile) -> Ledger:
    """What models wrote into this output."""
    return Ledger(file.record.folder / "written.log")


def marked(row: Row, ledger: Ledger) -> Row:
    """The row, and if it is a person's, marked as that and without the phrases of an earlier caption."""
    if not (row.get("reviewed") or _was_edited(row, ledger)):
        return row
    row = row | REVIEWED | {"caption": row.get("caption") or ""}
    return {key: value for key, value in row.items() if key != "phrases" or phrases_of(row)}


def phrases_of(row: Row) -> list[Row]:
    """The row's phrases, if they still make up its caption."""
    try:
        return row["phrases"] if " ".join(each["text"] for each in row["phrases"]) == row["caption"] else []
    except (KeyError, TypeError):
        return []


def _was_edited(row: Row, ledger: Ledger) -> bool:
    texts = [row.get("caption") or "", *([keywords_text(row)] if "keywords" in row else [])]
    if ledger.has(row["image"], *texts):
        return False
    if ledger.knows(row["image"]):
        return True
    # A copy that was saved under another name has no ledger, so only the row itself can tell.
    return bool(row.get("caption") and (row.get("error") or "").startswith("Cannot read")) or (
        bool(row.get("phrases")) and not phrases_of(row)
    )


def address(stored_name: str, locate: Locator) -> str:
    """Where the image that a row names lies, even if an editor has padded the name or composed its accents anew."""
    plain = locate(stored_name)
    if is_url(plain) or (stored_name.isascii() and stored_name == stored_name.strip()) or os.path.lexists(plain):
        return plain
    spellings = (locate(unicodedata.normalize(form, stored_name.strip())) for form in ("NFC", "NFD"))
    return next(filter(os.path.lexists, spellings), plain)

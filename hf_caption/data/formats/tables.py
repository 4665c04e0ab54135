"""Caption tables: CSV, TSV and Kaggle's files, with a header or without."""

import re
from collections.abc import Callable
from pathlib import Path

from ...core.errors import InputError
from .collection import Collection
from .photos import is_image_name, is_url
from .records import Choices, add_records, find_columns, is_column_name
from .text import split_table, too_many_cells


def _first_image(rows: list[list[str]]) -> int | None:
    """The first row with an image's name, or in a table of downloads, with a URL."""
    wide = ((index, row) for index, row in enumerate(rows) if len(row) > 1)
    first = next((index for index, row in wide if any(map(is_image_name, row))), None)
    if first is None or any(is_url(cell) and is_image_name(cell) for cell in rows[first]):
        return next((index for index, row in enumerate(rows) if len(row) > 1 and any(map(is_url, row))), None)
    return first


def _header(rows: list[list[str]], choices: Choices, first_image: int | None) -> int | None:
    """The header's row. It lies above the first image; titles and notes may lie above it."""
    above = range(len(rows[: 20 if first_image is None else first_image]))
    known = {index: sum(is_column_name(cell, choices) for cell in rows[index]) for index in above}
    wide = [index for index in above if sum(bool(cell.strip()) for cell in rows[index]) > 1]
    if first_image is None and (choices.image_column or "").isdigit():  # a row of data must not pass for a header
        wide = [index for index in wide if any(is_column_name(cell, Choices()) for cell in rows[index])]
    if not wide:
        return None
    return max(wide, key=lambda index: (known[index], index if first_image is not None else -index))


def _likely(names: list[str], rows: list[list[str]]) -> Choices:
    """The one column that holds image names, and the one that holds phrases, where there is just one."""
    sample = rows[:200]

    def mostly(test: Callable[[str], bool]) -> list[str]:
        counts = (sum(test(row[index]) for row in sample if index < len(row)) for index in range(len(names)))
        return [name for name, count in zip(names, counts, strict=True) if 2 * count > len(sample)]

    urls = mostly(is_url)
    images = [name for name in mostly(is_image_name) if name not in urls] or urls
    texts = [name for name in mostly(lambda cell: any(map(str.isalpha, cell))) if name not in images + urls]
    phrases = texts if len(texts) == 1 else [name for name in mostly(lambda cell: " " in cell.strip()) if name in texts]
    return Choices(images[0] if len(images) == 1 else None, phrases[0] if len(phrases) == 1 else None)


def read_table(collection: Collection, path: Path, text: str, split: str | None, choices: Choices) -> None:
    rows, delimiter = split_table(text, path)
    if not rows:
        raise InputError(f"{path} is empty.")
    first_image = _first_image(rows)
    if (header := _header(rows, choices, first_image)) is None:
        skipped = first_image or 0
        rows = rows[skipped:]
        width = min((len(row) for row in rows if len(row) > 1), default=1)
        names = [str(number + 1) for number in range(width)]
    else:
        skipped, names, rows = header, [cell.strip() for cell in rows[header]], rows[header + 1 :]
        while not names[-1]:
            names.pop()
        names = [name if name not in names[:index] else f"{name} {index + 1}" for index, name in enumerate(names)]
    for line in range(skipped):
        collection.note("title rows skipped", f"{path.name} row {line + 1}")
    columns = find_columns(names, choices, path, _likely(names, rows))
    if not choices.caption_column and {"names", "kinds"} <= set(names) and columns.captions[0] in ("names", "kinds"):
        raise InputError(f"{path} has labels and no captions: pass it to `evaluate` or `score`, which measure naming.")

    records = []
    for row in rows:
        while len(row) > len(names) and not row[-1].strip():
            row.pop()
        if [cell.strip() for cell in row] == names:
            collection.note("repeated headers skipped", path.name)
            continue
        if len(row) > len(names):
            if columns.captions != names[-1:]:
                raise too_many_cells(path, row, len(names), delimiter)
            row[len(names) - 1 :] = [delimiter.join(row[len(names) - 1 :])]
            collection.note("captions with unquoted separators joined", row[0].strip())
        elif len(row) == len(names) - 1 > 1 and (joined := re.fullmatch(r"\s*(\d+)\s{2,}(\S.*)", row[-1])):
            row[-1:] = joined.groups()  # as in Kaggle's Flickr30k
            collection.note("rows that lack a separator repaired", row[0].strip())
        records.append(dict(zip(names, row, strict=False)))
    add_records(collection, records, columns, split, path.parent)

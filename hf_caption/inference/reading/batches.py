"""Add the writing to each batch of a captioner's rows."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, tee
from typing import Any

from ...core.pictures.images import ImageError
from ..sessions import available_cores
from .ocr import check_installed
from .quoting import Row, add_text

_PLAIN = ("image", "error", "caption", "keywords", "text")


def with_text(
    images: Iterable[Any],
    caption: Callable[[Iterable[Any]], Iterator[list[Row]]],
    *,
    details: bool,
    without: Sequence[str] = (),
    quote: bool = True,
) -> Iterator[list[Row]]:
    """The batches of `caption(images)`, after `add_text`. They must come with details, and keep them if `details`."""
    check_installed()
    to_caption, to_read = tee(image.read() if isinstance(image, io.BufferedIOBase) else image for image in images)

    def finish(image: Any, row: Row, threads: int) -> Row:
        if "error" in row:
            return row
        try:
            row = add_text(image, row, without=without, quote=quote, threads=threads)
        except ImageError as error:  # it has gone since it was captioned
            return {key: row[key] for key in row.keys() & {"image"}} | {"error": str(error)}
        return row if details else _without_details(row)

    def finish_batch(rows: list[Row]) -> list[Row]:
        cores = available_cores()
        threads = cores if len(rows) == 1 else 1
        with ThreadPoolExecutor(cores) as pool:
            return list(pool.map(finish, list(islice(to_read, len(rows))), rows, [threads] * len(rows)))

    return (finish_batch(rows) for rows in caption(to_caption))


def _without_details(row: Row) -> Row:
    plain = {key: value for key, value in row.items() if key in _PLAIN}
    if "alternatives" in row:
        plain["alternatives"] = [_without_details(each) for each in row["alternatives"]]
    return plain

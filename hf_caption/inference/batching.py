"""From images to rows, a batch at a time, whichever back end writes the captions. An exported model uses this too."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

import numpy as np

from ..core.pictures.images import ImageError
from .own_title import titled

Row = dict[str, Any]
OnEmbedding = Callable[[Row, np.ndarray], object]

EMBEDDING = "embedding"  # the key of the backbone's summary in what a back end returns. No row keeps it
_PLAIN = ("caption", "keywords")


def as_many(images: Any) -> Iterable[Any]:
    """An array is one image, unless it has a batch axis or holds paths."""
    if hasattr(images, "ndim") and hasattr(images, "dtype"):
        is_one = images.ndim < 4 and getattr(images.dtype, "kind", None) not in ("U", "O")
    else:
        is_one = not isinstance(images, Iterable) or isinstance(images, str | bytes | bytearray | memoryview | dict)
    return [images] if is_one or hasattr(images, "read") else images


def caption_batches(
    images: Iterable[Any],
    read: Callable[[Any], np.ndarray],
    describe: Callable[[list[np.ndarray]], list[list[Row]]],
    find_title: Callable[[Any], str | None],
    *,
    batch_size: int,
    details: bool,
    readers: int,
    on_embedding: OnEmbedding | None = None,
) -> Iterator[list[Row]]:
    """One row an image. While `describe` captions a batch's pixels, `readers` threads `read` the next batch.

    `on_embedding` gets the row of each readable image and its embedding, of length 1, before the batch is yielded.
    """

    def start_row(image: Any) -> tuple[Row, np.ndarray | None, str | None]:
        name = image.get("path") if isinstance(image, dict) else image
        row: Row = {"image": os.fspath(name)} if isinstance(name, str | os.PathLike) else {}
        try:
            return row, read(image), find_title(image)
        except ImageError as error:
            return row | {"error": str(error)}, None, None

    remaining = iter(images)
    with ThreadPoolExecutor(readers) as pool:
        coming = pool.map(start_row, islice(remaining, batch_size))
        while batch := list(coming):
            coming = pool.map(start_row, islice(remaining, batch_size))
            if readable := [(row, pixels, title) for row, pixels, title in batch if pixels is not None]:
                groups = describe([pixels for _, pixels, _ in readable])
                for (row, _, title), group in zip(readable, groups, strict=True):
                    summary = group[0].pop(EMBEDDING, None)
                    if on_embedding is not None:
                        on_embedding(row, unit_length(summary))
                    if title:
                        group[0] = titled(group[0], title)
                    first, *others = group if details else map(_without_details, group)
                    row |= first | ({"alternatives": others} if others else {})
            yield [row for row, _, _ in batch]


def unit_length(vector: np.ndarray) -> np.ndarray:
    return vector / np.linalg.norm(vector).clip(min=1e-12)


def _without_details(row: Row) -> Row:
    return {key: row[key] for key in _PLAIN if key in row}

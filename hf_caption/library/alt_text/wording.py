"""Each picture's alt text: a person's reviewed caption, or else an SVG's own title, or else the model's caption."""

import logging
import os
from contextlib import suppress
from typing import Any

from ...core.pictures.images import ImageError, svg_title
from ...files import PathLike
from ...inference import bulk, reading
from ...inference.batching import Row
from ...inference.outputs.reading import read_rows, row_file
from ...inference.reading.privacy import is_private

logger = logging.getLogger(__name__)


def describe(images: list[str], output: PathLike | None, options: dict[str, Any]) -> dict[str, Row]:
    """A row for each image. Those that are marked for `review` are also added to `output`, if it lacks them."""
    stored = _stored_rows(output)
    rows = {}
    for image in images:
        if stored.get(image, {}).get("reviewed"):
            rows[image] = stored[image]
        elif title := _own_title(image):
            rows[image] = {"caption": title}
    if not (left := [image for image in images if image not in rows]):
        return rows

    if reading.is_installed():
        options = {"read_text": True} | options
    else:
        logger.info("With the ocr extra, the alt text of a chart or a screenshot would quote its title.")
    rows |= {row["image"]: row for row in bulk.caption(left, details=True, **options)}
    unlisted = [image for image in left if is_doubtful(rows[image]) and not stored.get(image, {}).get("caption")]
    if output is not None and unlisted:
        list(bulk.caption(unlisted, output=output, mix=True, details=True, **options))
    return rows


def is_doubtful(row: Row) -> bool:
    """A blank picture is most often a spacer, which a person should mark as decoration."""
    return not row.get("reviewed") and bool(row.get("review") or row.get("kind") == "blank")


def as_sentence(caption: str) -> str:
    """A first word that has a capital inside, such as "iPhone", stays as it is."""
    first, *others = caption.split()
    text = " ".join([first[0].upper() + first[1:] if first.islower() else first, *others])
    return text if text.rstrip("\"')\u201d").endswith((".", "!", "?", "\u3002")) else f"{text}."


def _stored_rows(output: PathLike | None) -> dict[str, Row]:
    if output is None:
        return {}
    row_file(output)  # refuses a wrong ending before a model is loaded
    return {row["image"]: row for row in read_rows(output)} if os.path.exists(output) else {}


def _own_title(image: str) -> str | None:
    with suppress(ImageError):  # the model's row will name the fault
        title = svg_title(image)
        return title if title and not is_private(title) else None
    return None

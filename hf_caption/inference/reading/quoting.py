"""From a picture and its finished row to the row with `text`, whose caption quotes the picture's title."""

import re
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from ...core.pictures.images import open_image
from .layout import PAGES, Line, find_title, page_text
from .ocr import has_writing, read_lines
from .privacy import holds, is_private

Row = dict[str, Any]

_LEAST_MEAN_SCORE = 0.95
_LEAST_LETTER_SCORE = 0.6
_SIGNS = "sign|signpost|billboard|banner|poster|plaque|placard|notice|marquee|chalkboard|blackboard|whiteboard"
_LINKS = r"\w+ing|of|on|in|at|by|with|and|near|beside|under|behind|above|next|is|are"
# The last noun before any verb or preposition: "a red street sign on a pole", but not "a man holding a sign".
_SIGN_AS_SUBJECT = re.compile(rf"(\S+ )(\w+ing )?((?!({_LINKS}) )\S+ |and (?=\w+ ))*({_SIGNS})($| ({_LINKS}|that)\b)")


def add_text(image: Any, row: Row, *, without: Sequence[str] = (), quote: bool = True, threads: int = 1) -> Row:
    """The row with the picture's writing as `text`, which is empty if none is sure.

    Args:
        image: Whatever `open_image` takes.
        row: Its caption with all details. With no `kind`, it is taken for a photo.
        without: Words that the caption must not gain.
        quote: False leaves the caption as it is, as when its length was asked for.

    Raises:
        ImageError: The image cannot be read.
    """
    kind = row.get("kind", "photo")
    if kind == "blank":
        return row | {"text": ""}
    picture = open_image(image, for_size=1024 if kind in PAGES else 512)
    if kind in ("photo", "drawing") and not has_writing(picture, threads):
        return row | {"text": ""}
    lines = read_lines(picture, threads, large_letters=kind == "logo")
    if not any(line.proves_writing for line in lines):
        return row | {"text": ""}

    row = row | {"text": page_text(lines)}
    title = find_title(lines, *picture.size, kind)
    if not quote or title is None or not _may_quote(title, without):
        return row
    if "alternatives" in row:
        row["alternatives"] = [_with_title(each, kind, title) for each in row["alternatives"]]
    return _with_title(row, kind, title)


def _may_quote(title: Line, without: Sequence[str]) -> bool:
    is_sure = fmean(title.scores) >= _LEAST_MEAN_SCORE and min(title.scores) >= _LEAST_LETTER_SCORE
    return is_sure and not is_private(title.text) and not any(holds(title.text, words) for words in without)


def _with_title(row: Row, kind: str, title: Line) -> Row:
    """The title is the last phrase, and the caption is right only if that is right too."""
    quoted = '"' + title.text.replace('"', "'") + '"'
    if kind in PAGES:
        link, link_box = "titled", "VP:1"
    elif kind == "logo":
        link, link_box = "that reads", "VP:2"
    elif kind == "photo" and _SIGN_AS_SUBJECT.match(row["caption"]) and not holds(row["caption"], title.text):
        link, link_box = "with the words" if " " in quoted else "with the word", "CP:1 NP:2"
    else:
        return row

    phrase, trust = f"{link} {quoted}", min(title.scores)
    row = row | {"caption": f"{row['caption']} {phrase}"}
    if "phrases" in row:
        row["phrases"] = [*row["phrases"], {"text": phrase, "trust": trust}]
    if "trust" in row:
        row["trust"] *= trust
    if "boxes" in row:
        row["boxes"] = f"{row['boxes']} {link_box} NP:{len(quoted.split())}".strip()
    return row

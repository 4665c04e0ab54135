"""Boxes as text, such as `NP:3 VP:2 NP:"a red bus"`. This needs no torch."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

from .errors import InputError
from .tokens import BOX_TYPES, PAD, UNK

_BOX = re.compile(r'\s*([A-Za-z]+):(?:([0-9]{1,9})|"([^"]*)")(?:[\s,]+|$)')
_EXAMPLE = """Write boxes like 'NP:3 VP:2 NP:2', or 'NP:"a red bus" VP:2 NP:3' to pin words."""
_PLAIN_QUOTES = str.maketrans("\u201c\u201d\u201e\u00ab\u00bb\u2018\u2019", '"""""' + "''")
_PUNCTUATION = ".,;:!?'()[]\u2026\u2013\u2014-"
_LONGEST_WORD = 100


class Box(NamedTuple):
    type: int
    length: int
    pinned: tuple[int, ...] = ()
    typed: tuple[str, ...] = ()  # the pinned words, with their capitals


def _pinned_box(kind: int, text: str, config: Any) -> Box:
    if config.vocabulary is None:
        raise InputError("Pinned words need config.vocabulary, which this model lacks.")
    words = [word.strip(_PUNCTUATION) for word in unicodedata.normalize("NFC", text).split()]
    ids, typed = [], tuple(filter(None, words))
    for word in map(str.lower, typed):
        if word in config.vocabulary[UNK + 1 :]:
            ids.append(config.vocabulary.index(word))
        elif config.names is None:
            raise InputError(f"The pinned word {word!r} is not in this model's vocabulary: choose another.")
        elif len(word) > _LONGEST_WORD:
            raise InputError(f"The pinned word {word[:20]!r}... is longer than {_LONGEST_WORD} letters.")
        else:
            ids.append(UNK)
    return Box(kind, len(ids), tuple(ids), typed)


def pinned_words(boxes: Sequence[Box]) -> dict[int, str]:
    """The pinned words as they were typed, by their places in the caption."""
    words = (word for box in boxes for word in box.typed or [""] * box.length)
    return {place: word for place, word in enumerate(words) if word}


def pinned_ids(boxes: Sequence[Box]) -> list[int]:
    """For each word of the caption, its id if it is pinned, and else padding."""
    return [word for box in boxes for word in box.pinned or (PAD,) * box.length]


def parse_boxes(text: str, config: Any, max_words: int) -> list[Box]:
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"boxes must be text that names at least one box, not {text!r}. {_EXAMPLE}")
    text = text.translate(_PLAIN_QUOTES)
    boxes, at = [], 0
    while at < len(text):
        match = _BOX.match(text, at)
        if match is None:
            raise InputError(f"Cannot read boxes at {text[at:].strip()[:40]!r}. {_EXAMPLE}")
        name, count, words = match.groups()
        if name.upper() not in BOX_TYPES[1:]:
            raise InputError(f"Unknown box type {name!r} in boxes: use NP, VP or CP.")
        kind = BOX_TYPES.index(name.upper())
        boxes.append(Box(kind, int(count)) if words is None else _pinned_box(kind, words, config))
        if boxes[-1].length == 0:
            raise InputError(f"The box {match[0].strip()} is empty: all boxes need one word or more.")
        at = match.end()
    if len(boxes) > config.max_boxes:
        raise InputError(f"{len(boxes)} boxes are too many: this model takes at most {config.max_boxes}.")
    if (total := sum(box.length for box in boxes)) > max_words:
        raise InputError(f"The boxes hold {total} words, and at most {max_words} fit: shorten them.")
    return boxes


def parse_rows(text: str | Sequence[str], rows: int, config: Any, max_words: int) -> list[list[Box]]:
    """One text for all rows, or a list with one for each."""
    if not isinstance(text, list | tuple):
        return [parse_boxes(text, config, max_words)] * rows  # type: ignore[arg-type]
    if len(text) != rows:
        raise InputError(f"boxes must be one text, or a list of {rows}, one a row; this list has {len(text)}.")
    return [parse_boxes(one, config, max_words) for one in text]

"""Boxes as text (`NP:3 VP:2 NP:"a red bus"`) and as tensors, and the position-wise copy."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from .configuration import BoFiCapConfig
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


def _pinned_box(kind: int, text: str, config: BoFiCapConfig) -> Box:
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


def parse_boxes(text: str, config: BoFiCapConfig, max_words: int) -> list[Box]:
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


def parse_rows(text: str | Sequence[str], rows: int, config: BoFiCapConfig, max_words: int) -> list[list[Box]]:
    """One text for all rows, or a list with one for each."""
    if not isinstance(text, list | tuple):
        return [parse_boxes(text, config, max_words)] * rows  # type: ignore[arg-type]
    if len(text) != rows:
        raise InputError(f"boxes must be one text, or a list of {rows}, one a row; this list has {len(text)}.")
    return [parse_boxes(one, config, max_words) for one in text]


class Boxes(NamedTuple):
    """The boxes of a batch. A row is padded with boxes of type END and length 0."""

    types: Tensor  # (rows, boxes)
    lengths: Tensor  # (rows, boxes)
    pinned: Tensor | None = None  # (rows, words): a word's id where the user chose it, else padding

    @classmethod
    def from_parsed(cls, parsed: list[list[Box]], device: torch.device) -> Self:
        def tensor(table: list[list[int]]) -> Tensor:
            width = max(map(len, table))
            return torch.tensor([row + [0] * (width - len(row)) for row in table], device=device)

        pinned = [[word for box in row for word in box.pinned or (PAD,) * box.length] for row in parsed]
        return cls(
            tensor([[box.type for box in row] for row in parsed]),
            tensor([[box.length for box in row] for row in parsed]),
            tensor(pinned) if any(map(any, pinned)) else None,
        )

    @classmethod
    def from_starts(cls, starts: Tensor, mask: Tensor, max_boxes: int, padded: bool = False) -> Self:
        """From each box's type at its first word. `mask` is true at words. The last box that fits takes the rest.

        If `padded`, there are `max_boxes` boxes, and else as many as the longest row has.
        """
        is_start = (starts > 0) & mask
        count = is_start.long().cumsum(1)
        box = (count - 1).clamp(0, max_boxes - 1)
        empty = starts.new_zeros(len(starts), max_boxes if padded else int(box.max()) + 1)
        types = empty.scatter_add(1, box, starts * (is_start & (count <= max_boxes)))
        return cls(types, empty.scatter_add(1, box, mask.long()))

    def starts(self, words: int) -> Tensor:
        """(rows, words): each box's type at its first word, and else 0."""
        layout = Layout.of(self, words)
        return layout.type * (layout.before == 0) * layout.mask


class Layout(NamedTuple):
    """Where each word lies in its boxes. Every field is (rows, words), and harmless at padding."""

    mask: Tensor  # false at padding
    box: Tensor  # the index of the word's box
    type: Tensor
    before: Tensor  # words before it in its box
    after: Tensor  # words after it in its box

    @classmethod
    def of(cls, boxes: Boxes, words: int | None = None) -> Self:
        """As wide as `words`, or else as the longest row."""
        ends = boxes.lengths.cumsum(1)
        position = torch.arange(words or int(ends[:, -1].max()), device=ends.device)
        mask = position < ends[:, -1:]
        box = (position[:, None] >= ends[:, None]).sum(2).clamp(max=ends.shape[1] - 1)
        after = ends.gather(1, box) - 1 - position
        before = boxes.lengths.gather(1, box) - 1 - after
        return cls(mask, box, boxes.types.gather(1, box), before * mask, after * mask)


def copy_sources(boxes: Boxes, layout: Layout) -> Tensor:
    """Position-wise copy (equation 6): the position whose word each position takes as input; -1 in the first box.

    Of the previous box's words, the first ones are copied `length // previous` times and the last
    `length % previous` once more: `a b` grows to `a a b b b`, and `a b c` shrinks to `b c`.
    """
    length = layout.before + 1 + layout.after
    previous = boxes.lengths.gather(1, (layout.box - 1).clamp(min=0)).clamp(min=1)
    times, plain = length // previous, previous - length % previous
    offset = torch.where(
        layout.before < plain * times,
        layout.before // times.clamp(min=1),
        plain + (layout.before - plain * times) // (times + 1),
    )
    start = torch.arange(layout.box.shape[1], device=length.device) - layout.before - previous
    return (start + offset).masked_fill((layout.box == 0) | ~layout.mask, -1)

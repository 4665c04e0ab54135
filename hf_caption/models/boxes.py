"""Boxes as text (`NP:3 VP:2 NP:"a red bus"`) and as tensors, and the position-wise copy."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from .configuration import PAD, UNK, BoFiCapConfig
from .errors import InputError

TYPES = ("END", "NP", "VP", "CP")
END = 0

_BOX = re.compile(r'\s*([A-Za-z]+):(?:([0-9]{1,9})|"([^"]*)")(?:[\s,]+|$)')
_EXAMPLE = """Write boxes like 'NP:3 VP:2 NP:2', or 'NP:"a red bus" VP:2 NP:3' to pin words."""


class Box(NamedTuple):
    type: int
    length: int
    pinned: tuple[int, ...] = ()


def _pinned_ids(text: str, vocabulary: list[str] | None) -> tuple[int, ...]:
    if vocabulary is None:
        raise InputError("Pinned words need config.vocabulary, which this model lacks.")
    ids = []
    for word in unicodedata.normalize("NFC", text).lower().replace("\u2019", "'").split():
        try:
            ids.append(vocabulary.index(word, UNK + 1))
        except ValueError:
            raise InputError(f"The pinned word {word!r} is not in this model's vocabulary: choose another.") from None
    return tuple(ids)


def parse_boxes(text: str, config: BoFiCapConfig, max_words: int) -> list[Box]:
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"boxes must be text that names at least one box, not {text!r}. {_EXAMPLE}")
    boxes, at = [], 0
    while at < len(text):
        match = _BOX.match(text, at)
        if match is None:
            raise InputError(f"Cannot read boxes at {text[at:].strip()[:40]!r}. {_EXAMPLE}")
        name, count, words = match.groups()
        if name.upper() not in TYPES[1:]:
            raise InputError(f"Unknown box type {name!r} in boxes: use NP, VP or CP.")
        pinned = () if words is None else _pinned_ids(words, config.vocabulary)
        boxes.append(Box(TYPES.index(name.upper()), int(count or len(pinned)), pinned))
        if boxes[-1].length == 0:
            raise InputError(f"The box {match[0].strip()} is empty: all boxes need one word or more.")
        at = match.end()
    if len(boxes) > config.max_boxes:
        raise InputError(f"{len(boxes)} boxes are too many: this model takes at most {config.max_boxes}.")
    if (total := sum(box.length for box in boxes)) > max_words:
        raise InputError(f"The boxes hold {total} words, and at most {max_words} fit: shorten them.")
    return boxes


class Boxes(NamedTuple):
    """The boxes of a batch. A row is padded with boxes of type END and length 0."""

    types: Tensor  # (rows, boxes)
    lengths: Tensor  # (rows, boxes)
    pinned: Tensor | None = None  # (rows, words): a word's id where the user chose it, else padding

    @classmethod
    def from_text(
        cls, text: str | Sequence[str], rows: int, config: BoFiCapConfig, max_words: int, device: torch.device
    ) -> Self:
        """One text for all rows, or a list with one for each."""
        if isinstance(text, list | tuple):
            if len(text) != rows:
                raise InputError(f"boxes must be one text, or a list of {rows}, one a row; this list has {len(text)}.")
            parsed = [parse_boxes(one, config, max_words) for one in text]
        else:
            parsed = [parse_boxes(text, config, max_words)] * rows  # type: ignore[arg-type]

        def tensor(table: list[list[int]]) -> Tensor:
            width = max(map(len, table))
            return torch.tensor([row + [0] * (width - len(row)) for row in table], device=device)

        pinned = [[word for box in row for word in box.pinned or (PAD,) * box.length] for row in parsed]
        return cls(
            tensor([[box.type for box in row] for row in parsed]),
            tensor([[box.length for box in row] for row in parsed]),
            tensor(pinned) if any(map(any, pinned)) else None,
        )

    def to_text(self) -> list[str]:
        return [
            " ".join(f"{TYPES[kind]}:{length}" for kind, length in zip(*row, strict=True) if length)
            for row in zip(self.types.tolist(), self.lengths.tolist(), strict=True)
        ]


class Layout(NamedTuple):
    """Where each word lies in its boxes. Every field is (rows, words), and harmless at padding."""

    real: Tensor  # false at padding
    box: Tensor  # the index of the word's box
    type: Tensor
    before: Tensor  # words before it in its box
    after: Tensor  # words after it in its box

    @classmethod
    def of(cls, boxes: Boxes, words: int | None = None) -> Self:
        """As wide as `words`, or else as the longest row."""
        ends = boxes.lengths.cumsum(1)
        position = torch.arange(words or int(ends[:, -1].max()), device=ends.device)
        real = position < ends[:, -1:]
        box = (position[:, None] >= ends[:, None]).sum(2).clamp(max=ends.shape[1] - 1)
        after = ends.gather(1, box) - 1 - position
        before = boxes.lengths.gather(1, box) - 1 - after
        return cls(real, box, boxes.types.gather(1, box), before * real, after * real)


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
    return (start + offset).masked_fill((layout.box == 0) | ~layout.real, -1)

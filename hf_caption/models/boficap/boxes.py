"""Boxes as tensors, and the position-wise copy."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from ...core.box_syntax import Box, pinned_ids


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

        pinned = list(map(pinned_ids, parsed))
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

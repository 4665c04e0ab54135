"""Decoding's loops as ONNX Loops, which stop at a caption's end. A trace would always run every step.

Each module's `forward` is its loop's body, and calls the model's own step. So that no shape changes, the text cache is
always full: each turn pushes the oldest place out, and sees only those that turns have written.
"""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn

from ..models.boxes import Boxes
from ..models.layers import LayerCache
from ..models.memory import Candidates, Memory
from ..models.tokens import END
from ..models.writing import Cursor, Writer, Written


def _loop_operator(turns: int, carried: Iterable[Tensor]) -> Sequence[Tensor]:
    """A Loop with no body yet, and the values that its last turn hands on."""
    values = list(carried)
    return torch.onnx.ops.symbolic_multi_out(
        "Loop",
        [torch.tensor(turns), torch.tensor(True), *values],
        dtypes=[each.dtype for each in values],
        shapes=[each.shape for each in values],
    )


class BoundingLoop(nn.Module):
    """`Bounding.generate`, a box a turn."""

    def __init__(self, bounding: Any, max_words: int) -> None:
        super().__init__()
        self.bounding, self.max_words, self.max_boxes = bounding, max_words, bounding.max_boxes

    def start(self, memory: Memory) -> dict[str, Tensor]:
        """What the first turn is given. Each hands the same on to the next."""
        (cache,) = self.bounding.decoder.start(memory)
        text = cache.image.new_zeros(*cache.image.shape[:3], self.max_boxes, cache.image.shape[4])
        widths = {"types": self.max_boxes, "lengths": self.max_boxes, "kind": 1, "length": 1}
        boxes = {name: torch.zeros(1, width, dtype=torch.long) for name, width in widths.items()}
        return boxes | {"text": text, "image": cache.image}

    def forward(self, turn: Tensor, _: Tensor, *carried: Tensor) -> tuple[Tensor, ...]:
        types, lengths, kind, length, text, image = carried
        cache, used = LayerCache(image, None, text), lengths.sum(1, keepdim=True)
        visible = torch.arange(self.max_boxes + 1) >= self.max_boxes - turn
        kind, length = self.bounding.step(kind, length, used, self.max_words, visible[None], [cache])
        place, text = torch.arange(self.max_boxes) == turn, cache.text[:, :, :, 1:]  # type: ignore[index]
        return kind[0, 0] != END, types + kind * place, lengths + length * place, kind, length, text, image.clone()

    def standing_in(self) -> AbstractContextManager:
        def generate(memory: Memory, *_: Any, **__: Any) -> Boxes:
            return Boxes(*_loop_operator(self.max_boxes, self.start(memory).values())[:2])

        return patch.object(self.bounding, "generate", generate)


class WritingLoop(nn.Module):
    """`Writer.write`, a word a turn."""

    def __init__(self, model: Any, memory: Memory, limit: int) -> None:
        super().__init__()
        self.model, self.limit = model, limit
        candidates = {} if memory.candidates is None else memory.candidates._asdict()
        self.of_names = [name for name, value in candidates.items() if value is not None]
        self.carried = list(self.start(memory))

    def start(self, memory: Memory) -> dict[str, Tensor]:
        """What the first turn is given. Each hands the same on to the next."""
        ids, scores = torch.zeros(1, self.limit, dtype=torch.long), torch.zeros(1, self.limit, 3)
        values = Written(ids, ids.clone(), scores[..., 0].clone(), scores)._asdict()
        values |= Writer(self.model, memory.candidates, self.limit).start(memory)._asdict()
        for number, cache in enumerate(self.model.decoder.start(memory)):
            text = cache.image.new_zeros(*cache.image.shape[:3], self.limit, cache.image.shape[4])
            values |= {f"image_{number}": cache.image.contiguous(), f"text_{number}": text}
        return values | {name: getattr(memory.candidates, name).contiguous() for name in self.of_names}

    def forward(self, turn: Tensor, _: Tensor, *carried: Tensor) -> tuple[Tensor, ...]:
        old = dict(zip(self.carried, carried, strict=True))
        candidates = Candidates(**{name: old[name] for name in self.of_names}) if self.of_names else None
        layers = range(len(self.model.decoder.layers))
        cache = [LayerCache(old[f"image_{number}"], None, old[f"text_{number}"]) for number in layers]
        writer, cursor = Writer(self.model, candidates, self.limit), Cursor(*(old[name] for name in Cursor._fields))

        visible = torch.arange(self.limit + 1) >= self.limit - turn
        written, states, token = writer.next_word(cursor, turn.view(1, 1), cache, visible[None])
        new = writer.advance(cursor, turn.view(1, 1), states, token)._asdict()
        place = torch.arange(self.limit) == turn
        for name, value in written._asdict().items():
            new[name] = old[name] + value * (place[:, None] if value.ndim == 3 else place)
        new |= {f"text_{number}": cache[number].text[:, :, :, 1:] for number in layers}  # type: ignore[index]
        return new["type"][0, 0] != END, *(new[name] if name in new else old[name].clone() for name in old)

    def standing_in(self) -> AbstractContextManager:
        def write(_: Writer, memory: Memory, *__: Any, **___: Any) -> Written:
            return Written(*_loop_operator(self.limit, self.start(memory).values())[: len(Written._fields)])

        return patch.object(Writer, "write", write)

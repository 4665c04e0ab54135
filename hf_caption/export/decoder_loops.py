"""Decoding's loops as ONNX Loops, which stop at a caption's end. A trace would always run every step.

Each module's `forward` is its loop's body, and calls the model's own step. So that no shape changes, the text cache is
always full: each turn pushes the oldest place out, and sees only those that turns have written.
"""

from typing import Any

import torch
from torch import Tensor, nn

from ..core.boficap_options import BoFiCapOptions
from ..core.tokens import END
from ..models.boficap.boxes import Boxes, Layout
from ..models.boficap.writing import Cursor, Writer, Written
from ..models.parts.layers import LayerCache
from ..models.parts.memory import Candidates, Memory
from ..models.parts.outputs import Decoded

Tensors = dict[str, Tensor]

_READ_BY_WORDS = ("spellings", "lengths", "is_word", "keys", "inputs", "banned")  # of the `Candidates`


class Loop(nn.Module):
    """`steering` holds a graph's inputs, as `decoder_graph` lists them."""

    def __init__(self, model: Any, options: BoFiCapOptions) -> None:
        super().__init__()
        self.model, self.options, self.is_steered = model, options, options.is_steered
        self.max_words, self.max_boxes = options.word_limit(model.config), model.config.max_boxes
        self.carried: list[str] = []  # the keys of `start`

    def start(self, memory: Memory, steering: Tensors) -> Tensors:
        """What the first turn is given. Each hands the same on to the next."""
        raise NotImplementedError

    def turn(self, turn: Tensor, old: Tensors) -> tuple[Tensor, Tensors]:
        """Whether to go on, and what has changed."""
        raise NotImplementedError

    def decode(self, memory: Memory, steering: Tensors) -> Decoded:
        """As the model's `decode`."""
        raise NotImplementedError

    def forward(self, turn: Tensor, _: Tensor, *carried: Tensor) -> tuple[Tensor, ...]:
        old = dict(zip(self.carried, carried, strict=True))
        going, new = self.turn(turn, old)
        return going, *(new[name] if name in new else old[name].clone() for name in old)

    @staticmethod
    def operator(turns: int, going: Tensor, start: Tensors) -> Tensors:
        """A Loop with no body yet, and what its last turn hands on."""
        values = list(start.values())
        outputs = torch.onnx.ops.symbolic_multi_out(
            "Loop",
            [torch.tensor(turns), going, *values],
            dtypes=[each.dtype for each in values],
            shapes=[each.shape for each in values],
        )
        return dict(zip(start, outputs, strict=True))


class BoundingLoop(Loop):
    """`Bounding.generate`, a box a turn. Where the boxes are given, it takes no turn."""

    def start(self, memory: Memory, steering: Tensors) -> Tensors:
        (cache,) = self.model.bounding.decoder.start(memory)
        widths = {"types": self.max_boxes, "lengths": self.max_boxes, "kind": 1, "length": 1}
        values = {name: torch.zeros(1, width, dtype=torch.long) for name, width in widths.items()}
        values |= {"text": _empty_text(cache, self.max_boxes), "image": cache.image}
        return values | {name: value for name, value in steering.items() if name != "pinned"}

    def turn(self, turn: Tensor, old: Tensors) -> tuple[Tensor, Tensors]:
        cache, used = LayerCache(old["image"], None, old["text"]), old["lengths"].sum(1, keepdim=True)
        limit, noise = old.get("limit", self.max_words), _at(old["noise"], turn)
        visible = torch.arange(self.max_boxes + 1) >= self.max_boxes - turn
        last = old["kind"], old["length"]
        kind, length = self.model.bounding.step(last, used, limit, self.is_steered, noise, visible[None], [cache])
        if self.is_steered:
            length = torch.where(turn == self.max_boxes - 1, limit - used, length)
        place = torch.arange(self.max_boxes) == turn
        new = {"types": old["types"] + kind * place, "lengths": old["lengths"] + length * place}
        return kind[0, 0] != END, new | {"kind": kind, "length": length, "text": _shifted_text(cache)}

    def decode(self, memory: Memory, steering: Tensors) -> Decoded:
        start = self.start(memory, steering)
        found = self.operator(self.max_boxes, start["types"][0, 0] == END, start)
        boxes = Boxes(found["types"], found["lengths"], steering.get("pinned"))
        return self.model.fill(self.model.start(memory), boxes, self.options, self.is_steered)


class WritingLoop(Loop):
    """`Writer.write`, a word a turn. Where the boxes are given, they take the place of those that it bounds."""

    def start(self, memory: Memory, steering: Tensors) -> Tensors:
        ids, scores = torch.zeros(1, self.max_words, dtype=torch.long), torch.zeros(1, self.max_words, 3)
        values = Written(ids, ids.clone(), scores[..., 0].clone(), scores)._asdict() | {"noise": steering["noise"]}
        if self.is_steered:
            layout = Layout.of(Boxes(steering["types"], steering["lengths"]), self.max_words + 1)
            plan = torch.stack([layout.type * layout.mask, layout.before, layout.after], dim=2)[0]
            values |= {"limit": steering["limit"], "pinned": steering["pinned"], "plan": plan}
        cursor = self._writer(memory.candidates, values, values["noise"][0]).start(memory)
        values |= self._as_planned(cursor, values, torch.tensor(0))._asdict()
        for number, cache in enumerate(self.model.decoder.start(memory)):
            values[f"image_{number}"] = cache.image.contiguous()
            values[f"text_{number}"] = _empty_text(cache, self.max_words)
        of_names = {} if memory.candidates is None else memory.candidates._asdict()
        return values | {name: of_names[name].contiguous() for name in _READ_BY_WORDS if of_names.get(name) is not None}

    def turn(self, turn: Tensor, old: Tensors) -> tuple[Tensor, Tensors]:
        of_names: Any = {name: old.get(name) for name in Candidates._fields}
        writer = self._writer(Candidates(**of_names) if "keys" in old else None, old, _at(old["noise"], turn + 1))
        layers = range(len(self.model.decoder.layers))
        cache = [LayerCache(old[f"image_{number}"], None, old[f"text_{number}"]) for number in layers]
        cursor, position = Cursor(*(old[name] for name in Cursor._fields)), turn.view(1, 1)

        visible = torch.arange(self.max_words + 1) >= self.max_words - turn
        pinned = old["pinned"].gather(1, position) if self.is_steered else None
        written, states, token = writer.next_word(cursor, position, cache, visible[None], pinned)
        new = self._as_planned(writer.advance(cursor, position, states, token), old, turn + 1)._asdict()
        place = torch.arange(self.max_words) == turn
        for name, value in written._asdict().items():
            new[name] = old[name] + value * (place[:, None] if value.ndim == 3 else place)
        return new["type"][0, 0] != END, new | {f"text_{number}": _shifted_text(cache[number]) for number in layers}

    def decode(self, memory: Memory, steering: Tensors) -> Decoded:
        found = self.operator(self.max_words, torch.tensor(True), self.start(memory, steering))
        written = Written(*(found[name] for name in Written._fields))
        boxes = written.boxes(self.max_boxes, padded=True)._replace(pinned=steering.get("pinned"))
        return self.model.spelled(self.model.start(memory), boxes, written, self.options, self.is_steered)

    def _writer(self, candidates: Candidates | None, values: Tensors, noise: Tensor) -> Writer:
        limit = values.get("limit", self.max_words)
        return Writer(self.model, candidates, limit, exact=self.is_steered, fit=self.is_steered, sampling=noise)

    def _as_planned(self, cursor: Cursor, values: Tensors, position: Tensor) -> Cursor:
        if not self.is_steered:
            return cursor
        are_given, planned = values["plan"][0, 0] != END, _at(values["plan"], position).view(3, 1, 1).unbind()
        return Cursor(cursor.token, *(new.where(are_given, own) for new, own in zip(planned, cursor[1:], strict=True)))


def _at(table: Tensor, row: Tensor) -> Tensor:
    return table.index_select(0, row.view(1))[0]


def _empty_text(cache: LayerCache, places: int) -> Tensor:
    return cache.image.new_zeros(*cache.image.shape[:3], places, cache.image.shape[4])


def _shifted_text(cache: LayerCache) -> Tensor:
    assert cache.text is not None
    return cache.text[:, :, :, 1:]

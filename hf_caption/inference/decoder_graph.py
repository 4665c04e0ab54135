"""All of BoFiCap between the backbone and the text, as one fp32 ONNX graph, traced from the model's own methods."""

from typing import Any
from unittest.mock import patch

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from ..models.boxes import Boxes
from ..models.errors import InputError
from ..models.layers import LayerCache
from ..models.memory import Memory
from ..models.modeling_base import CaptionModel
from ..models.options import Options
from ..models.tokens import END
from .tracing import traced

_LARGE = 1 << 14  # values in a weight that is worth storing in half precision


def traceable_options(model: CaptionModel) -> Options | None:
    """The model's usual way to decode, if that is to bound the likeliest boxes and fill them at once."""
    try:
        options = model.check_arguments(fixed_shapes=True)
    except InputError:
        return None
    return None if options.do_sample or options.is_steered else options


def decoder_graph(model: Any, options: Options, features: Tensor) -> bytes:
    """From `features`, of the shape of these, to the tensors of a `Decoded`."""
    decoder, loop = _Decoder(model, options), _BoundingLoop(model.bounding, options.word_limit(model.config))
    with torch.no_grad():
        outputs, start = list(decoder(features)), loop.start(model.encode(image_features=features))
    turn = {"turn": torch.tensor(0), "going": torch.tensor(True)} | start
    body = traced(loop, turn, [f"next_{name}" for name in list(turn)[1:]]).graph
    with patch.object(model.bounding, "generate", loop.as_operator):
        whole = traced(decoder, {"features": features}, outputs)
    body = onnx.compose.add_prefix_graph(body, "bounding/")
    for graph in (body, whole.graph):
        _halve_weights(graph)
    (operator,) = (node for node in whole.graph.node if node.op_type == "Loop")
    operator.attribute.append(helper.make_attribute("body", body))
    return whole.SerializeToString()


class _Decoder(nn.Module):
    def __init__(self, model: CaptionModel, options: Options) -> None:
        super().__init__()
        self.model, self.options = model, options

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        decoded = self.model.caption(self.model.encode(image_features=features), self.options)
        return {name: value for name, value in decoded._asdict().items() if value is not None}


class _BoundingLoop(nn.Module):
    """Bounding as an ONNX Loop, which stops at the last box. A trace would always run every step.

    `forward` is the loop's body. So that no shape changes, the text cache is always full: each turn pushes the oldest
    place out, and sees only those that turns have written.
    """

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

    def as_operator(self, memory: Memory, *_: Any, **__: Any) -> Boxes:
        """Stands in for `Bounding.generate` in a trace."""
        carried = list(self.start(memory).values())
        types, lengths, *_rest = torch.onnx.ops.symbolic_multi_out(
            "Loop",
            [torch.tensor(self.max_boxes), torch.tensor(True), *carried],
            dtypes=[each.dtype for each in carried],
            shapes=[each.shape for each in carried],
        )
        return Boxes(types, lengths)


def _halve_weights(graph: onnx.GraphProto) -> None:
    """Store each large weight in fp16 where that loses nothing, as with the bundled ones. Loading widens it again."""
    for weight in graph.initializer:
        if weight.data_type == onnx.TensorProto.FLOAT and np.prod(weight.dims) >= _LARGE:
            values = numpy_helper.to_array(weight)
            if np.array_equal(halved := values.astype(np.float16), values):
                name, stored = weight.name, f"{weight.name}.fp16"
                weight.CopyFrom(numpy_helper.from_array(halved, stored))
                graph.node.insert(0, helper.make_node("Cast", [stored], [name], to=onnx.TensorProto.FLOAT))

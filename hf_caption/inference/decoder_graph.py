"""All of BoFiCap between the backbone and the text, as one fp32 ONNX graph, traced from the model's own methods."""

from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from ..models.errors import InputError
from ..models.memory import Memory
from ..models.modeling_base import CaptionModel
from ..models.options import Options
from .decoder_loops import BoundingLoop, WritingLoop
from .tracing import traced

_LARGE = 1 << 14  # values in a weight that is worth storing in half precision


def traceable_options(model: CaptionModel) -> Options | None:
    """The model's usual way to decode, if that is BoFiCap's with the likeliest boxes and can have fixed shapes."""
    try:
        options = model.check_arguments(fixed_shapes=True)
    except InputError:
        return None
    return None if options.do_sample or options.is_steered else options


def decoder_graph(model: Any, options: Any, features: Tensor) -> bytes:
    """From `features` like these, and for a truth head the `banned` words and names, to a `Decoded`'s tensors."""
    decoder, limit = _Decoder(model, options), options.word_limit(model.config)
    inputs = {"features": features}
    if model.config.truth_head:
        inputs["banned"] = torch.zeros(model.config.vocab_size + len(model.config.names), dtype=torch.bool)
    with torch.no_grad():
        outputs, memory = list(decoder(**inputs)), _memory(model, **inputs)
        loop = WritingLoop(model, memory, limit) if options.mode == "sa" else BoundingLoop(model.bounding, limit)
        turn = {"turn": torch.tensor(0), "going": torch.tensor(True)} | loop.start(memory)
    body = traced(loop, turn, [f"next_{name}" for name in list(turn)[1:]]).graph
    with loop.standing_in():
        whole = traced(decoder, inputs, outputs)
    body = onnx.compose.add_prefix_graph(body, "loop/")
    for graph in (body, whole.graph):
        _halve_weights(graph)
    (operator,) = (node for node in whole.graph.node if node.op_type == "Loop")
    operator.attribute.append(helper.make_attribute("body", body))
    return whole.SerializeToString()


def _memory(model: CaptionModel, features: Tensor, banned: Tensor | None = None) -> Memory:
    memory = model.encode(image_features=features)
    return memory if banned is None else model.encoder.ban(memory, banned)


class _Decoder(nn.Module):
    def __init__(self, model: CaptionModel, options: Options) -> None:
        super().__init__()
        self.model, self.options = model, options

    def forward(self, features: Tensor, banned: Tensor | None = None) -> dict[str, Tensor]:
        decoded = self.model.caption(_memory(self.model, features, banned), self.options)
        return {name: value for name, value in decoded._asdict().items() if value is not None}


def _halve_weights(graph: onnx.GraphProto) -> None:
    """Store each large weight in fp16 where that loses nothing, as with the bundled ones. Loading widens it again."""
    for weight in graph.initializer:
        if weight.data_type == onnx.TensorProto.FLOAT and np.prod(weight.dims) >= _LARGE:
            values = numpy_helper.to_array(weight)
            if np.array_equal(halved := values.astype(np.float16), values):
                name, stored = weight.name, f"{weight.name}.fp16"
                weight.CopyFrom(numpy_helper.from_array(halved, stored))
                graph.node.insert(0, helper.make_node("Cast", [stored], [name], to=onnx.TensorProto.FLOAT))

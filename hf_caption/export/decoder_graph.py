"""All of BoFiCap between the backbone and the text, as an fp32 ONNX graph, traced from the model's own methods.

A graph holds no weights, only their names: `inference/graphs/joining.py` joins the two. Its inputs are:

    features  (1, tokens, width), from the backbone
    noise     (boxes, 2, choices), as `Sampling` explains it, and 0 for the likeliest boxes
    banned    (words + names,), for a truth head

A steered graph writes an exact number of words, and takes these too:

    limit           (1, 1), that number
    types, lengths  (1, max boxes), the user's boxes, or 0 for the model's own
    pinned          (1, max words), the ids of the user's words, and else 0
"""

from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper
from torch import Tensor, nn

from ..core.boficap_options import BoFiCapOptions, noise_shape
from ..core.errors import InputError
from ..hub.own_names import MAX_NAME_WORDS
from ..models.base.modeling_base import CaptionModel
from ..models.parts.memory import Memory
from .decoder_loops import BoundingLoop, Loop, Tensors, WritingLoop
from .tracing import traced


def traceable_options(model: Any, every_way: bool) -> list[BoFiCapOptions]:
    """The model's usual way to decode, if it can be traced. A truth head can have every mode, steered or not."""
    try:
        usual = model.check_arguments()
    except InputError:
        return []
    if not isinstance(usual, BoFiCapOptions):
        return []
    modes = [mode for mode in model.config.fill_modes if mode == "na" or model.config.reads_words]
    lengths = (None, 1) if every_way and model.config.truth_head else (None,)
    return [
        BoFiCapOptions(mode=mode, length=length, max_new_tokens=usual.max_new_tokens, fixed_shapes=True)
        for mode in modes
        for length in lengths
        if every_way or mode == usual.mode
    ]


def decoder_weights(model: CaptionModel) -> dict[str, np.ndarray]:
    return {name: value.numpy() for name, value in model.state_dict().items() if not name.startswith("backbone.")}


def decoder_graph(model: Any, options: BoFiCapOptions) -> onnx.ModelProto:
    """From the inputs above to a `Decoded`'s tensors."""
    if model.config.names is not None:
        model.encoder.read_lexicon(least_width=MAX_NAME_WORDS)  # room for any name of the user's
    loop = (WritingLoop if options.mode == "sa" else BoundingLoop)(model, options)
    inputs = _example_inputs(model.config, options)
    decoder = _Decoder(loop, list(inputs))
    with torch.no_grad():
        outputs, start = list(decoder(*inputs.values())), loop.start(*_encoded(model, inputs))
    loop.carried = list(start)
    turn = {"turn": torch.tensor(0), "going": torch.tensor(True)} | {name: start[name].clone() for name in start}
    body = traced(loop, turn, [f"next_{name}" for name in list(turn)[1:]]).graph
    whole = traced(decoder, inputs, outputs)

    for graph in (body, whole.graph):
        _name_weights(graph, {*model.state_dict(), "encoder.spellings", "encoder.takes_an"})
    if model.config.names is not None:
        _free_sizes(whole.graph, model.encoder.lexicon)
    (operator,) = (node for node in whole.graph.node if node.op_type == "Loop")
    operator.attribute.append(helper.make_attribute("body", onnx.compose.add_prefix_graph(body, "loop/")))
    return whole


def _example_inputs(config: Any, options: BoFiCapOptions) -> Tensors:
    tokens = 1 + config.grid_size**2 if config.on_grid else min(config.num_regions, config.vision_config.num_queries)
    inputs = {"features": torch.ones(1, tokens, config.feature_size), "noise": torch.zeros(noise_shape(config))}
    if config.truth_head:
        inputs["banned"] = torch.zeros(config.vocab_size + len(config.names), dtype=torch.bool)
    if options.is_steered:
        widths = {"types": config.max_boxes, "lengths": config.max_boxes, "pinned": options.word_limit(config)}
        inputs |= {name: torch.zeros(1, width, dtype=torch.long) for name, width in widths.items()}
        inputs["limit"] = torch.ones(1, 1, dtype=torch.long)
    return inputs


def _encoded(model: CaptionModel, inputs: Tensors) -> tuple[Memory, Tensors]:
    """The memory, and the inputs that are left."""
    steering = dict(inputs)
    memory = model.encode(image_features=steering.pop("features"))
    return model.encoder.ban(memory, steering.pop("banned")) if "banned" in steering else memory, steering


class _Decoder(nn.Module):
    def __init__(self, loop: Loop, inputs: list[str]) -> None:
        super().__init__()
        self.model, self.options, self.decode, self.inputs = loop.model, loop.options, loop.decode, inputs

    def forward(self, *inputs: Tensor) -> Tensors:
        memory, steering = _encoded(self.model, dict(zip(self.inputs, inputs, strict=True)))
        decoded = self.model.judged(self.decode(memory, steering), memory, self.options)
        return {name: value for name, value in decoded._asdict().items() if value is not None}


def _name_weights(graph: onnx.GraphProto, names: set[str]) -> None:
    """In place of each of these weights' values, leave its name."""
    for weight in graph.initializer:
        if (name := weight.name.removeprefix("model.")) in names:
            weight.ClearField("raw_data")
            weight.data_location = onnx.TensorProto.EXTERNAL
            weight.external_data.add(key="location", value=name)


def _free_sizes(graph: onnx.GraphProto, lexicon: Any) -> None:
    """Forget each size that a user's own names would change. No operator depends on them."""
    sizes = {len(lexicon.names), len(lexicon.names) + lexicon.vocab_size, len(lexicon.words)}
    for value in (*graph.value_info, *(each for each in graph.input if each.name == "banned")):
        for axis in value.type.tensor_type.shape.dim:
            if axis.dim_value in sizes:
                axis.ClearField("dim_value")

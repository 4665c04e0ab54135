"""Join decoder graphs, which only name their weights, with those weights. All of them then read one file."""

from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ...core.lexicon import Lexicon
from ...files import atomically

WEIGHTS_FILE = "decoder.weights"

_LARGE = 1 << 14  # values: a smaller weight stays in each graph
_ALIGNMENT = 64


def decoder_file(graph: str) -> str:
    return f"decoder-{graph}.onnx"


def join(graphs: Mapping[str, onnx.ModelProto], weights: Mapping[str, np.ndarray], names: Lexicon, to: Path) -> None:
    """Write each graph and their `WEIGHTS_FILE`. The weights may be of more names than the graphs were traced with."""
    with atomically(to / WEIGHTS_FILE, sync=True) as scratch, scratch.open("wb") as file:
        store = _Store(file, weights, names)
        for model in graphs.values():
            bodies = [each.g for node in model.graph.node for each in node.attribute if each.name == "body"]
            for graph in (*bodies, model.graph):
                store.fill(graph)
    for name, model in graphs.items():
        with atomically(to / decoder_file(name), sync=True) as scratch:
            scratch.write_bytes(model.SerializeToString())


class _Store:
    def __init__(self, file: BinaryIO, weights: Mapping[str, np.ndarray], lexicon: Lexicon) -> None:
        self.file, self.weights, self.lexicon = file, weights, lexicon
        self.tensors: dict[str, onnx.TensorProto] = {}

    def fill(self, graph: onnx.GraphProto) -> None:
        for weight in graph.initializer:
            if weight.data_location != onnx.TensorProto.EXTERNAL:
                continue
            name, source, wanted = weight.name, weight.external_data[0].value, weight.data_type
            if source not in self.tensors:
                values = self._values(source, weight.dims)
                self.tensors[source] = self._stored(values.astype(helper.tensor_dtype_to_np_dtype(wanted)))
            weight.CopyFrom(self.tensors[source])
            weight.name = name if weight.data_type == wanted else f"{name}.fp16"
            if weight.name != name:
                graph.node.insert(0, helper.make_node("Cast", [weight.name], [name], to=wanted))

    def _values(self, source: str, shape: list[int]) -> np.ndarray:
        if source in self.weights:
            return self.weights[source]
        table = source.removeprefix("encoder.")
        return np.array(self.lexicon.tables(shape[-1] if table == "spellings" else 0)[table])

    def _stored(self, values: np.ndarray) -> onnx.TensorProto:
        """A large weight is stored in fp16 where that loses nothing, as with the bundled ones. Loading widens it."""
        if values.size < _LARGE:
            return numpy_helper.from_array(values)
        if values.dtype == np.float32 and np.array_equal(halved := values.astype(np.float16), values):
            values = halved
        self.file.write(bytes(-self.file.tell() % _ALIGNMENT))
        place = {"location": WEIGHTS_FILE, "offset": self.file.tell(), "length": self.file.write(values.tobytes())}
        tensor = onnx.TensorProto(dims=values.shape, data_type=helper.np_dtype_to_tensor_dtype(values.dtype))
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        return tensor

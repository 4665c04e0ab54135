"""Write an ONNX graph operator by operator, with int8 weights in its matrix products."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET = 20

_GELU_MINIMUM = -0.17
_GELU_ZERO = 16  # of the 256 levels, those that are left for values below zero


def quantize(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From (outputs, inputs): int8 weights of shape (inputs, outputs), and each output's scale.

    Without VNNI, x86 adds two neighbouring products in 16 bits, which full 8-bit weights can overflow. The usual cure
    is 7 bits. Bounding the sum of each such pair is as safe and costs far less, as large weights are seldom adjacent.
    """
    pairs = weight[:, :-1:2] + weight[:, 1::2]
    scale = np.abs(np.concatenate([weight, pairs], axis=1)).max(1).clip(min=1e-12) / 127
    return np.rint(weight / scale[:, None]).astype(np.int8).T, scale


class GraphWriter:
    """Calling it adds an operator and returns the name of its output. An input that is not a name is a constant."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def __call__(self, operator: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> Any:
        domain, _, operator = operator.rpartition(".")
        sources = [self._name(each) for each in inputs]
        names = [f"{operator}_{len(self._nodes)}_{index}" for index in range(outputs)]
        self._nodes.append(helper.make_node(operator, sources, names, domain=domain, **attributes))
        return names[0] if outputs == 1 else names

    def _name(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self._constants.append(numpy_helper.from_array(array, f"constant_{len(self._constants)}"))
        return self._constants[-1].name

    def linear(self, inputs: str, weight: np.ndarray, bias: np.ndarray) -> str:
        """One fused operator finds the inputs' range, rounds them to 8 bits, multiplies and scales back."""
        return self("com.microsoft.DynamicQuantizeMatMul", inputs, *quantize(weight), "", bias)

    def linear_after_gelu(self, inputs: str, tokens: int, weight: np.ndarray, bias: np.ndarray) -> str:
        """Each token has a range of its own. Else the few huge ones would round the others to nothing."""
        highest = self("ReduceMax", inputs, [1], keepdims=0)
        step = self("Max", self("Div", highest, 255.0 - _GELU_ZERO), -_GELU_MINIMUM / _GELU_ZERO)
        rounded = self("QuantizeLinear", inputs, step, np.full(tokens, _GELU_ZERO, np.uint8), axis=0)
        levels, scale = quantize(weight)
        product = self("com.microsoft.MatMulIntegerToFloat", rounded, levels, 1.0, scale, np.uint8(_GELU_ZERO))
        return self("Add", self("Mul", product, self("Unsqueeze", step, [1])), bias)

    def model(self, inputs: dict[str, list[int]], outputs: dict[str, str]) -> onnx.ModelProto:
        """`inputs` gives each input's shape, and `outputs` each output's source. All are fp32."""
        nodes = self._nodes + [helper.make_node("Identity", [source], [name]) for name, source in outputs.items()]
        graph = helper.make_graph(
            nodes,
            "hf-caption",
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name, shape in inputs.items()],
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs],
            self._constants,
        )
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)

"""SigLIP's text tower as an int8 ONNX graph for one text. The table of tokens stays outside it."""

import math

import numpy as np
import onnx

from ...hub.towers import TextWeights
from .graph_writer import GraphWriter, quantize

_ROTATED_TOGETHER = 32  # channels
_ZERO = np.uint8(128)


def text_graph(weights: TextWeights) -> onnx.ModelProto:
    """`tokens` (length, width), which are rows of the table, to `embedding` (1, projection size)."""
    tower, positions = _Tower(weights), weights.arrays["embeddings.position_embedding.weight"]
    states = tower.add("Add", "tokens", positions.astype(np.float32))
    depth = weights.config["num_hidden_layers"]
    for index in range(depth):
        states = tower.attend(f"encoder.layers.{index}", states)
        if index == depth - 1:
            states = tower.add("Gather", states, [len(positions) - 1])  # the head reads the last position alone
        states = tower.mlp(f"encoder.layers.{index}", states)
    embedding = tower.add("Gemm", tower.norm("final_layer_norm", states), *tower.parameters("head"), transB=1)
    return tower.add.model({"tokens": list(positions.shape)}, {"embedding": embedding})


def _hadamard(size: int) -> np.ndarray:
    """An orthogonal matrix whose entries are all of one magnitude. `size` is a power of two."""
    matrix = np.ones((1, 1), np.float32)
    while len(matrix) < size:
        matrix = np.block([[matrix, matrix], [matrix, -matrix]]) / math.sqrt(2)
    return matrix


class _Tower:
    def __init__(self, weights: TextWeights) -> None:
        self.add, self.arrays, self.config = GraphWriter(), weights.arrays, weights.config

    def parameters(self, name: str) -> list[np.ndarray]:
        return [self.arrays[f"{name}.{part}"].astype(np.float32) for part in ("weight", "bias")]

    def norm(self, name: str, states: str) -> str:
        return self.add("LayerNormalization", states, *self.parameters(name), epsilon=self.config["layer_norm_eps"])

    def linear(self, states: str, weight: np.ndarray, bias: np.ndarray) -> str:
        """Each token has a range of its own. A rotation of the inputs, which the weights undo, first spreads the few
        huge channels over their neighbours (QuaRot, Ashkboos et al. 2024). So nothing needs calibrating.
        """
        add, rotation = self.add, _hadamard(math.gcd(weight.shape[1], _ROTATED_TOGETHER))
        states = add("MatMul", add("Reshape", states, [-1, len(rotation)]), rotation)
        states = add("Reshape", states, [-1, weight.shape[1]])
        levels, scale = quantize((weight.reshape(-1, len(rotation)) @ rotation).reshape(weight.shape))
        step = add("Div", add("Max", add("ReduceMax", add("Abs", states), [1]), 1e-9), 127.0)  # (tokens, 1)
        rounded = add("QuantizeLinear", add("Div", states, step), 1.0, _ZERO)
        product = add("com.microsoft.MatMulIntegerToFloat", rounded, levels, 1.0, scale, _ZERO)
        return add("Add", add("Mul", product, step), bias)

    def attend(self, layer: str, states: str) -> str:
        add, heads = self.add, self.config["num_attention_heads"]
        parts = [self.parameters(f"{layer}.self_attn.{part}_proj") for part in "qkv"]
        weight, bias = (np.concatenate(each) for each in zip(*parts, strict=True))
        head_size = weight.shape[1] // heads
        projected = self.linear(self.norm(f"{layer}.layer_norm1", states), weight, bias)
        by_head = add("Transpose", add("Reshape", projected, [0, 3 * heads, head_size]), perm=[1, 0, 2])
        query, key, value = add("Split", by_head, num_outputs=3, outputs=3)
        weights = add("Softmax", add("com.microsoft.FusedMatMul", query, key, transB=1, alpha=head_size**-0.5))
        seen = add("Reshape", add("Transpose", add("MatMul", weights, value), perm=[1, 0, 2]), [0, -1])
        return add("Add", states, self.linear(seen, *self.parameters(f"{layer}.self_attn.out_proj")))

    def mlp(self, layer: str, states: str) -> str:
        hidden = self.linear(self.norm(f"{layer}.layer_norm2", states), *self.parameters(f"{layer}.mlp.fc1"))
        hidden = self.add("Gelu", hidden, approximate="tanh")
        return self.add("Add", states, self.linear(hidden, *self.parameters(f"{layer}.mlp.fc2")))

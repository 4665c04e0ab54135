"""SigLIP's image tower as an int8 ONNX graph for one image: `models/vision/siglip.py`, laid out for a CPU."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
import onnx

from .graph_writer import GraphWriter

Arrays = Mapping[str, np.ndarray]

_FAR = 1e12  # more than the squared distance between any two tokens


def siglip_graph(
    weights: Arrays, calibration: Arrays, config: Mapping[str, Any], image_size: int, kept_patches: Sequence[int]
) -> onnx.ModelProto:
    """`pixels` (1, 3, size, size) to `features` (1, 1 + grid_size ** 2, width).

    Args:
        weights, config: Those of transformers' SiglipVisionModel.
        calibration: The range of each smoothed layer's input, by its name. Where they apply, also the `registers` and
            `positions` for this image size, and the matrix that pools tokens into a grid's `cells`.
    """
    tower, side = _Tower(weights, calibration, config), image_size // config["patch_size"]
    states = tower.embed(side)
    registers = tower.tokens - side**2
    for index, kept in zip_longest(range(config["num_hidden_layers"]), kept_patches):
        states, attention = tower.attend(f"encoder.layers.{index}", states)
        if kept is not None and registers + kept < tower.tokens:
            states = tower.merge(states, attention, registers + kept)
        states = tower.mlp(f"encoder.layers.{index}", states)
    states, add = tower.norm("post_layernorm", states), tower.add
    features = tower.summary(states)
    if "cells" in calibration:
        features = add("Concat", features, add("MatMul", calibration["cells"], states), axis=0)
    return add.model({"pixels": [1, 3, image_size, image_size]}, {"features": add("Unsqueeze", features, [0])})


def _smoothing_scale(input_range: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """What to divide each input channel by, and multiply its weights by, so that both are as easy to round.

    This is SmoothQuant (Xiao et al. 2023).
    """
    input_range = input_range.clip(min=0.3 * np.median(input_range) + 1e-6)  # a channel that was quiet may not stay so
    magnitudes = np.abs(weight) + 1e-12
    weight_range = (magnitudes / magnitudes.max(1, keepdims=True)).max(0).clip(min=1e-3)
    # In quarter octaves, so that a machine's own rounding errors seldom give it other weights.
    return np.exp2(np.rint(2 * np.log2(input_range / weight_range)) / 4)


class _Tower:
    """Writes the tower step by step. States are (tokens, width): with a batch axis, ONNX Runtime would fuse each sum
    with the next norm, into a kernel that is slower than the two.
    """

    def __init__(self, weights: Arrays, calibration: Arrays, config: Mapping[str, Any]) -> None:
        self.add, self.weights, self.calibration = GraphWriter(), weights, calibration
        self.width, self.heads = config["hidden_size"], config["num_attention_heads"]
        self.epsilon, self.attention_scale = config["layer_norm_eps"], (self.width // self.heads) ** -0.5
        self.tokens = 0
        self.sizes: str | None = None  # (tokens,): the patches in each token, once some are merged

    def array(self, name: str) -> np.ndarray:
        return self.weights[name].astype(np.float32, copy=False)

    def parameters(self, layer: str) -> tuple[np.ndarray, np.ndarray]:
        return self.array(f"{layer}.weight"), self.array(f"{layer}.bias")

    def embed(self, side: int) -> str:
        """In fp32: rounding the pixels' projection costs more accuracy than rounding all the layers."""
        add, registers = self.add, self.calibration.get("registers")
        positions = self.calibration.get("positions", self.array("embeddings.position_embedding.weight"))
        weight, bias = self.parameters("embeddings.patch_embedding")
        patch = weight.shape[-1]
        pixels = add("Slice", "pixels", [0, 0], [side * patch] * 2, [2, 3])
        patches = add("Transpose", add("Reshape", pixels, [3, side, patch, side, patch]), perm=[1, 3, 0, 2, 4])
        states = add("MatMul", add("Reshape", patches, [side**2, -1]), weight.reshape(self.width, -1).T)
        states = add("Add", states, positions + bias)
        self.tokens = side**2 + (0 if registers is None else len(registers))
        return states if registers is None else add("Concat", registers + bias, states, axis=0)

    def norm(self, norm: str, states: str, scale: np.ndarray | float = 1.0) -> str:
        weight, bias = self.parameters(norm)
        return self.add("LayerNormalization", states, weight / scale, bias / scale, epsilon=self.epsilon)

    def _softmax(self, scores: str) -> str:
        """A token draws as much attention as all the patches in it would."""
        add = self.add
        return add("Softmax", scores if self.sizes is None else add("Add", scores, add("Log", self.sizes)))

    def attend(self, layer: str, states: str) -> tuple[str, str]:
        """The states after the attention, and its weights (heads, tokens, tokens)."""
        add, attention = self.add, f"{layer}.self_attn"
        parts = [self.parameters(f"{attention}.{part}_proj") for part in "qkv"]
        weight, bias = (np.concatenate(each) for each in zip(*parts, strict=True))
        out_weight, out_bias = self.parameters(f"{attention}.out_proj")

        # The norm divides the projections' input by its scale, and the values' projection that of `out_proj`.
        scale = _smoothing_scale(self.calibration[f"{attention}.q_proj"], weight)
        out_scale = _smoothing_scale(self.calibration[f"{attention}.out_proj"], out_weight)
        weight[-self.width :] /= out_scale[:, None]
        bias[-self.width :] /= out_scale

        projected = add.linear(self.norm(f"{layer}.layer_norm1", states, scale), weight * scale, bias)
        by_head = add("Transpose", add("Reshape", projected, [self.tokens, 3 * self.heads, -1]), perm=[1, 0, 2])
        query, key, value = add("Split", by_head, num_outputs=3, outputs=3)
        weights = self._softmax(add("com.microsoft.FusedMatMul", query, key, transB=1, alpha=self.attention_scale))
        seen = add("Reshape", add("Transpose", add("MatMul", weights, value), perm=[1, 0, 2]), [self.tokens, -1])
        return add("Add", states, add.linear(seen, out_weight * out_scale, out_bias)), weights

    def merge(self, states: str, weights: str, kept: int) -> str:
        """As `merging_by_cost` does it."""
        add = self.add
        attended = add("ReduceSum", add("Reshape", weights, [-1, self.tokens]), [0], keepdims=0)
        squares = add("ReduceSumSquare", states, [1])
        products = add("com.microsoft.FusedMatMul", states, states, transB=1, alpha=-2.0)
        distances = add("Add", add("Add", products, squares), add("Transpose", squares))
        outranked = add("Greater", attended, add("Unsqueeze", attended, [1]))
        nearest = add("ReduceMin", add("Where", outranked, distances, _FAR), [1], keepdims=0)
        _, stay = add("TopK", add("Mul", attended, nearest), [kept], outputs=2)

        distances = add("Sub", distances, _FAR * np.eye(self.tokens))  # one that stays joins itself
        joins = add("ArgMin", add("Gather", distances, stay), axis=0)
        merge = add("Cast", add("Equal", joins, np.arange(kept)[:, None]), to=onnx.TensorProto.FLOAT)
        shares = add("Mul", merge, attended)
        shares = add("Div", shares, add("ReduceSum", shares, [1]))
        self.sizes = add("ReduceSum", add("Mul", merge, self.sizes or 1.0), [1], keepdims=0)
        self.tokens = kept
        return self._mix(shares, states)

    def _mix(self, shares: str, states: str) -> str:
        """`shares @ states`, computed as its transpose. Threads then split the rows, and never change the order of a
        sum. Later rounding would magnify such a change, until a caption depended on the number of threads.
        """
        return self.add("Transpose", self.add("Gemm", states, shares, transA=1, transB=1))

    def mlp(self, layer: str, states: str) -> str:
        weight, bias = self.parameters(f"{layer}.mlp.fc1")
        scale = _smoothing_scale(self.calibration[f"{layer}.mlp.fc1"], weight)
        hidden = self.add.linear(self.norm(f"{layer}.layer_norm2", states, scale), weight * scale, bias)
        return self._finish_mlp(f"{layer}.mlp", states, hidden, self.tokens)

    def _finish_mlp(self, mlp: str, states: str, hidden: str, tokens: int) -> str:
        hidden = self.add("Gelu", hidden, approximate="tanh")
        return self.add("Add", states, self.add.linear_after_gelu(hidden, tokens, *self.parameters(f"{mlp}.fc2")))

    def summary(self, states: str) -> str:
        """The head has one fixed query. So the keys' projection is folded into that query, and the values' projection
        is applied after the tokens are pooled: neither is applied to each token.
        """
        add, projections = self.add, self.array("head.attention.in_proj_weight")
        query_weight, key_weight, value_weight = projections.reshape(3, self.heads, -1, self.width)
        query_bias, _, value_bias = self.array("head.attention.in_proj_bias").reshape(3, self.heads, -1)
        query = (query_weight @ self.array("head.probe").ravel() + query_bias) * self.attention_scale
        scores = add("Transpose", add("MatMul", states, np.einsum("hd,hdw->wh", query, key_weight)))  # (heads, tokens)
        pooled = add("Unsqueeze", self._mix(self._softmax(scores), states), [1])  # (heads, 1, width)
        values = add("Reshape", add("MatMul", pooled, value_weight.transpose(0, 2, 1)), [1, -1])
        summary = add.linear(add("Add", values, value_bias.ravel()), *self.parameters("head.attention.out_proj"))
        hidden = add.linear(self.norm("head.layernorm", summary), *self.parameters("head.mlp.fc1"))
        return self._finish_mlp("head.mlp", summary, hidden, 1)

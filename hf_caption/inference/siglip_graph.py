"""SigLIP's image tower as an int8 ONNX graph for one image: `models/siglip.py`, laid out for a CPU."""

from itertools import zip_longest
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..models.backbone import Backbone
from ..models.siglip import FAR, resized_positions
from .graph_writer import GraphWriter
from .smoothing import input_ranges, smoothing_scale


def suits(backbone: Backbone) -> bool:
    """Other backbones, adapters that are not merged, and grids of merged patches are traced instead."""
    vision = backbone.model
    return (
        vision.config.model_type == "siglip_vision_model"
        and vision.config.hidden_act == "gelu_pytorch_tanh"
        and hasattr(vision, "head")
        and not any(hasattr(module, "base_layer") for module in vision.modules())
        and not (backbone.grid_size and backbone.kept_patches)
    )


def siglip_graph(backbone: Backbone, image_size: int) -> onnx.ModelProto:
    """`pixels` (1, 3, size, size) to `features` (1, 1 + grid_size ** 2, width)."""
    vision, layers = backbone.model, backbone.model.encoder.layers
    side = image_size // vision.config.patch_size
    smoothed = [part for each in layers for part in (each.self_attn.q_proj, each.self_attn.out_proj, each.mlp.fc1)]
    tower = _Tower(vision.config, input_ranges(backbone, smoothed, image_size))
    states = tower.embed(vision.embeddings, side, backbone.has_registers_apart(image_size))
    registers = tower.tokens - side**2
    for layer, kept in zip_longest(layers, backbone.kept_patches):
        states, weights = tower.attend(layer, states)
        if kept is not None and registers + kept < tower.tokens:
            states = tower.merge(states, weights, registers + kept)
        states = tower.mlp(layer, states)
    states, add = tower.norm(vision.post_layernorm, states), tower.add
    features = tower.summary(vision.head, states)
    if backbone.grid_size:
        cells = F.adaptive_avg_pool2d(torch.eye(side**2).view(-1, side, side), backbone.grid_size).flatten(1).T
        features = add("Concat", features, add("MatMul", _array(F.pad(cells, (registers, 0))), states), axis=0)
    return add.model({"pixels": [1, 3, image_size, image_size]}, {"features": add("Unsqueeze", features, [0])})


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().float().cpu().numpy()


def _parameters(layer: Any) -> tuple[np.ndarray, np.ndarray]:
    return _array(layer.weight), _array(layer.bias)


class _Tower:
    """Writes the tower step by step. States are (tokens, width): with a batch axis, ONNX Runtime would fuse each sum
    with the next norm, into a kernel that is slower than the two.
    """

    def __init__(self, config: Any, ranges: dict[nn.Module, np.ndarray]) -> None:
        self.add, self.ranges = GraphWriter(), ranges
        self.width, self.heads = config.hidden_size, config.num_attention_heads
        self.tokens = 0
        self.sizes: str | None = None  # (tokens,): the patches in each token, once some are merged

    def embed(self, embeddings: Any, side: int, reduced: bool) -> str:
        """In fp32: rounding the pixels' projection costs more accuracy than rounding all the layers."""
        add, table = self.add, embeddings.position_embedding.weight.float()
        registers, positions = resized_positions(table, side) if reduced else (table[:0], table)
        weight, bias = _parameters(embeddings.patch_embedding)
        patch = weight.shape[-1]
        pixels = add("Slice", "pixels", [0, 0], [side * patch] * 2, [2, 3])
        patches = add("Transpose", add("Reshape", pixels, [3, side, patch, side, patch]), perm=[1, 3, 0, 2, 4])
        states = add("MatMul", add("Reshape", patches, [side**2, -1]), weight.reshape(self.width, -1).T)
        states = add("Add", states, _array(positions) + bias)
        self.tokens = len(registers) + side**2
        return add("Concat", _array(registers) + bias, states, axis=0) if reduced else states

    def norm(self, norm: nn.LayerNorm, states: str, scale: np.ndarray | float = 1.0) -> str:
        weight, bias = _parameters(norm)
        return self.add("LayerNormalization", states, weight / scale, bias / scale, epsilon=norm.eps)

    def _softmax(self, scores: str) -> str:
        """A token draws as much attention as all the patches in it would."""
        add = self.add
        return add("Softmax", scores if self.sizes is None else add("Add", scores, add("Log", self.sizes)))

    def attend(self, layer: Any, states: str) -> tuple[str, str]:
        """The states after the attention, and its weights (heads, tokens, tokens)."""
        add, attention = self.add, layer.self_attn
        parts = [_parameters(each) for each in (attention.q_proj, attention.k_proj, attention.v_proj)]
        weight, bias = (np.concatenate(each) for each in zip(*parts, strict=True))
        out_weight, out_bias = _parameters(attention.out_proj)

        # The norm divides the projections' input by its scale, and the values' projection that of `out_proj`.
        scale = smoothing_scale(self.ranges[attention.q_proj], weight)
        out_scale = smoothing_scale(self.ranges[attention.out_proj], out_weight)
        weight[-self.width :] /= out_scale[:, None]
        bias[-self.width :] /= out_scale

        projected = add.linear(self.norm(layer.layer_norm1, states, scale), weight * scale, bias)
        by_head = add("Transpose", add("Reshape", projected, [self.tokens, 3 * self.heads, -1]), perm=[1, 0, 2])
        query, key, value = add("Split", by_head, num_outputs=3, outputs=3)
        weights = self._softmax(add("com.microsoft.FusedMatMul", query, key, transB=1, alpha=attention.scale))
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
        nearest = add("ReduceMin", add("Where", outranked, distances, FAR), [1], keepdims=0)
        _, stay = add("TopK", add("Mul", attended, nearest), [kept], outputs=2)

        distances = add("Sub", distances, FAR * np.eye(self.tokens))  # one that stays joins itself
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

    def mlp(self, layer: Any, states: str) -> str:
        weight, bias = _parameters(layer.mlp.fc1)
        scale = smoothing_scale(self.ranges[layer.mlp.fc1], weight)
        hidden = self.add.linear(self.norm(layer.layer_norm2, states, scale), weight * scale, bias)
        return self._finish_mlp(layer.mlp, states, hidden, self.tokens)

    def _finish_mlp(self, mlp: Any, states: str, hidden: str, tokens: int) -> str:
        hidden = self.add("Gelu", hidden, approximate="tanh")
        return self.add("Add", states, self.add.linear_after_gelu(hidden, tokens, *_parameters(mlp.fc2)))

    def summary(self, head: Any, states: str) -> str:
        """The head has one fixed query. So the keys' projection is folded into that query, and the values' projection
        is applied after the tokens are pooled: neither is applied to each token.
        """
        add, attention = self.add, head.attention
        query_weight, key_weight, value_weight = _array(attention.in_proj_weight).reshape(3, self.heads, -1, self.width)
        query_bias, _, value_bias = _array(attention.in_proj_bias).reshape(3, self.heads, -1)
        query = (query_weight @ _array(head.probe).ravel() + query_bias) * attention.head_dim**-0.5
        scores = add("Transpose", add("MatMul", states, np.einsum("hd,hdw->wh", query, key_weight)))  # (heads, tokens)
        pooled = add("Unsqueeze", self._mix(self._softmax(scores), states), [1])  # (heads, 1, width)
        values = add("Reshape", add("MatMul", pooled, value_weight.transpose(0, 2, 1)), [1, -1])
        summary = add.linear(add("Add", values, value_bias.ravel()), *_parameters(attention.out_proj))
        hidden = add.linear(self.norm(head.layernorm, summary), *_parameters(head.mlp.fc1))
        return self._finish_mlp(head.mlp, summary, hidden, 1)

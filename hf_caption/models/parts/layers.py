"""Pre-norm Transformer layers with fused attention and an explicit cache.

An image may have several rows of text (captions, beams or samples), which lie next to each other in the batch.
They all read one copy of that image's keys and values.
"""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .configuration import CaptionConfig
from .cpu import Linear, Packing, attention, dropout
from .memory import Memory


@dataclass
class LayerCache:
    """One decoder layer's keys and values, each pair stacked as (2, rows, heads, positions, head width)."""

    image: Tensor
    image_mask: Tensor | None
    text: Tensor | None = None


_PADDED = Packing()


def _heads(states: Tensor, parts: int, heads: int) -> Tensor:
    """(rows, positions, parts * width) to (parts, rows, heads, positions, head width)."""
    return states.view(*states.shape[:2], parts, heads, -1).permute(2, 0, 3, 1, 4)


def _attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
    """Attention, with the heads joined again: (rows, positions, width)."""
    return attention(query, key, value, mask).transpose(1, 2).flatten(2)


def causal_mask(length: int, device: torch.device) -> Tensor:
    return torch.ones(length, length, dtype=torch.bool, device=device).tril()


class EncoderLayer(nn.Module):
    def __init__(self, config: CaptionConfig) -> None:
        super().__init__()
        width = config.hidden_size
        self.heads, self.dropout = config.num_attention_heads, config.dropout
        self.self_norm = nn.LayerNorm(width)
        self.self_qkv = Linear(width, 3 * width)
        self.self_out = Linear(width, width)
        self.mlp_norm = nn.LayerNorm(width)
        self.mlp_in = Linear(width, config.intermediate_size)
        self.mlp_out = Linear(config.intermediate_size, width)

    def add(self, states: Tensor, update: Tensor) -> Tensor:
        return states + dropout(update, self.dropout, self.training)

    def self_attention(
        self, states: Tensor, mask: Tensor | None, cache: LayerCache | None = None, packing: Packing = _PADDED
    ) -> Tensor:
        projected = _heads(packing.unpack(self.self_qkv(self.self_norm(states))), 3, self.heads)
        query, key, value = projected.unbind()
        if cache is not None:
            if cache.text is None:
                cache.text = projected[1:]
            else:
                cache.text = torch.cat([cache.text, projected[1:]], dim=3)
                key, value = cache.text.unbind()
        return self.add(states, self.self_out(packing.pack(_attend(query, key, value, mask))))

    def mlp(self, states: Tensor) -> Tensor:
        return self.add(states, self.mlp_out(F.relu(self.mlp_in(self.mlp_norm(states)))))

    def forward(self, states: Tensor, mask: Tensor | None) -> Tensor:
        return self.mlp(self.self_attention(states, mask))


class DecoderLayer(EncoderLayer):
    def __init__(self, config: CaptionConfig) -> None:
        super().__init__(config)
        width = config.hidden_size
        self.cross_norm = nn.LayerNorm(width)
        self.cross_query = Linear(width, width)
        self.cross_kv = Linear(width, 2 * width)
        self.cross_out = Linear(width, width)

    def start(self, memory: Memory) -> LayerCache:
        return LayerCache(_heads(self.cross_kv(memory.states), 2, self.heads), memory.mask)

    def forward(self, states: Tensor, mask: Tensor | None, cache: LayerCache, packing: Packing) -> Tensor:  # type: ignore[override]
        states = self.self_attention(states, mask, cache, packing)
        key, value = cache.image.unbind()
        query = packing.unpack(self.cross_query(self.cross_norm(states)))
        query = query.view(key.shape[0], -1, self.heads, key.shape[-1]).transpose(1, 2)  # an image's rows, end to end
        seen = self.cross_out(packing.pack(_attend(query, key, value, cache.image_mask)))
        return self.mlp(self.add(states, seen.view(states.shape)))


class Decoder(nn.Module):
    """A stack of decoder layers. Each call appends its positions to the cache that `start` made."""

    def __init__(self, config: CaptionConfig, depth: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(DecoderLayer(config) for _ in range(depth))
        self.norm = nn.LayerNorm(config.hidden_size)
        self.gradient_checkpointing = False  # transformers sets this, and the function that it calls for

    def start(self, memory: Memory) -> list[LayerCache]:
        """Project the images' keys and values."""
        return [layer.start(memory) for layer in self.layers]  # type: ignore[operator]

    def forward(
        self, states: Tensor, visible: Tensor | None, cache: list[LayerCache], mask: Tensor | None = None
    ) -> Tensor:
        """`visible` is the attention mask. `mask` is false at padding, whose states then mean nothing."""
        packing = _PADDED if mask is None else Packing(mask)
        states = packing.pack(states)
        for layer, layer_cache in zip(self.layers, cache, strict=True):
            if self.gradient_checkpointing and self.training and torch.is_grad_enabled():
                run_again = partial(_uncached, layer, visible, layer_cache.image_mask, packing)
                states = self._gradient_checkpointing_func(run_again, states, layer_cache.image)  # type: ignore[operator]
            else:
                states = layer(states, visible, layer_cache, packing)
        return packing.unpack(self.norm(states))


def _uncached(
    layer: nn.Module, visible: Tensor | None, image_mask: Tensor | None, packing: Packing, states: Tensor, image: Tensor
) -> Tensor:
    """A layer's pass that leaves nothing in a cache, and so can be repeated."""
    return layer(states, visible, LayerCache(image, image_mask), packing)


def without_text(cache: list[LayerCache]) -> list[LayerCache]:
    """A cache for another pass over the same images."""
    return [LayerCache(layer.image, layer.image_mask) for layer in cache]


class FeatureEncoder(nn.Module):
    """Image features to the memory that decoders read.

    Regions have no order, and so no positions. A backbone's features do: each token has its own
    mean and scale, and a position, and the summary token has its own projection.
    """

    mean: Tensor
    scale: Tensor

    def __init__(self, config: CaptionConfig) -> None:
        super().__init__()
        self.on_grid = config.on_grid
        self.project = Linear(config.feature_size, config.hidden_size)
        self.dropout = config.feature_dropout
        if self.on_grid:
            tokens = 1 + config.grid_size**2
            self.register_buffer("mean", torch.zeros(tokens, config.feature_size))
            self.register_buffer("scale", torch.ones(tokens, config.feature_size))
            self.project_summary = Linear(config.feature_size, config.hidden_size)
            self.positions = nn.Embedding(tokens, config.hidden_size)
        self.layers = nn.ModuleList(EncoderLayer(config) for _ in range(config.encoder_layers))
        self.norm = nn.LayerNorm(config.hidden_size)

    def calibrate(self, features: Tensor) -> None:
        """Take each token's mean and scale from a sample of the training images."""
        deviation = features.std(0, correction=0)
        self.mean.copy_(features.mean(0))
        self.scale.copy_(deviation.clamp(min=0.1 * deviation.mean().item() or 1.0))

    def forward(self, features: Tensor, mask: Tensor | None) -> Memory:
        if mask is not None:
            features = features.masked_fill(~mask[..., None], 0)  # padding may hold anything, even NaN
            mask = mask[:, None, None]
        if self.on_grid:
            features = dropout((features - self.mean) / self.scale, self.dropout, self.training)
            summary = self.project_summary(features[:, :1])
            # Every cell also carries the summary, so that no attention head has to learn to find it.
            states = torch.cat([summary, summary + self.project(features[:, 1:])], dim=1) + self.positions.weight
        else:
            states = dropout(F.relu(self.project(features)), self.dropout, self.training)
        for layer in self.layers:
            states = layer(states, mask)
        return Memory(self.norm(states), mask)

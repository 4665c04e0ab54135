"""Pre-norm Transformer layers with fused attention and an explicit cache.

An image may have several rows of text (captions, beams or samples), which lie next to each other in the batch.
They all read one copy of that image's keys and values.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .configuration import EOS, PAD, UNK, CaptionConfig
from .linear import Linear, linear


class Memory(NamedTuple):
    """Encoded images."""

    states: Tensor  # (images, regions, width)
    mask: Tensor | None  # (images, 1, 1, regions), true for a real region

    def mean(self) -> Tensor:
        """(images, width), over the real regions."""
        if self.mask is None:
            return self.states.mean(1)
        real = self.mask[:, 0].mT  # (images, regions, 1)
        return (self.states * real).sum(1) / real.sum(1)


@dataclass
class LayerCache:
    """One decoder layer's keys and values, each pair stacked as (2, rows, heads, positions, head width)."""

    image: Tensor
    image_mask: Tensor | None
    text: Tensor | None = None


class Packing:
    """Training on a CPU drops the padding, a third of a batch, for all but attention. With no mask, nothing changes."""

    def __init__(self, real: Tensor | None = None) -> None:
        self.real = real if real is not None and real.is_cpu and torch.is_grad_enabled() else None
        self.index = torch.empty(0) if self.real is None else self.real.flatten().nonzero()[:, 0]

    def pack(self, states: Tensor) -> Tensor:
        return states if self.real is None else states.reshape(self.real.numel(), -1).index_select(0, self.index)

    def unpack(self, states: Tensor) -> Tensor:
        if self.real is None:
            return states
        padded = states.new_zeros(self.real.numel(), states.shape[1]).index_copy_(0, self.index, states)
        return padded.view(*self.real.shape, -1)

    def apply(self, layer: nn.Module, states: Tensor) -> Tensor:
        return self.unpack(layer(self.pack(states)))


_PADDED = Packing()


def _heads(states: Tensor, parts: int, heads: int) -> Tensor:
    """(rows, positions, parts * width) to (parts, rows, heads, positions, head width)."""
    return states.view(*states.shape[:2], parts, heads, -1).permute(2, 0, 3, 1, 4)


def _attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
    if query.requires_grad and query.is_cpu:
        # On texts this short, the fused CPU kernel's backward pass takes a third of a training step.
        with torch.autocast("cpu", enabled=False):
            scores = query.float() @ key.float().mT * query.shape[-1] ** -0.5
            scores = scores if mask is None else scores.masked_fill(~mask, float("-inf"))
            seen = (scores.softmax(-1) @ value.float()).to(query.dtype)
    else:
        seen = F.scaled_dot_product_attention(query, key, value, attn_mask=mask)
    return seen.transpose(1, 2).flatten(2)


def dropout(states: Tensor, rate: float, training: bool) -> Tensor:
    if not (training and rate):
        return states
    if not states.is_cpu:
        return F.dropout(states, rate)
    # torch's CPU dropout draws a number for each value, on one core. This cuts each draw in four.
    bits = torch.empty(states.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
    kept = bits[: states.numel()].view(states.shape) >= round(rate * 65535) - 32768
    return states * kept.view(torch.uint8).to(states.dtype).mul_(1 / (1 - rate))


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

    def start(self, memory: Memory) -> list[LayerCache]:
        """Project the images' keys and values."""
        return [layer.start(memory) for layer in self.layers]  # type: ignore[operator]

    def forward(
        self, states: Tensor, mask: Tensor | None, cache: list[LayerCache], real: Tensor | None = None
    ) -> Tensor:
        """`real` marks the positions that are not padding. The states of the others then mean nothing."""
        packing = _PADDED if real is None else Packing(real)
        states = packing.pack(states)
        for layer, layer_cache in zip(self.layers, cache, strict=True):
            states = layer(states, mask, layer_cache, packing)
        return packing.unpack(self.norm(states))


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


class Words(nn.Module):
    """One table for word inputs and word logits."""

    def __init__(self, config: CaptionConfig) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(config.vocab_size, config.hidden_size))
        self.bias = nn.Parameter(torch.empty(config.vocab_size))

    def forward(self, ids: Tensor) -> Tensor:
        return F.embedding(ids, self.weight)

    def logits(self, states: Tensor) -> Tensor:
        return linear(states, self.weight, self.bias)

    def loss(self, states: Tensor, ids: Tensor, label_smoothing: float) -> Tensor:
        return F.cross_entropy(self.logits(states).float(), ids, label_smoothing=label_smoothing)

    def log_probs(self, states: Tensor, ids: Tensor, may_end: bool = False) -> Tensor:
        """The log-probability with which each id is sampled, and 0 at padding.

        Tokens that sampling rules out take no share. If they did, self-critical training could lower a bad
        caption's score without end by moving probability to them, and would diverge.
        """
        real = ids != PAD
        logits = self.logits(states[real]).float()
        ruled_out = logits.new_full((*ids.shape, UNK + 1), float("-inf"))
        if may_end:
            ruled_out[:, 1:, EOS] = 0  # though never before the first word
        logits[:, : UNK + 1] += ruled_out[real]
        chosen = -F.cross_entropy(logits, ids[real], reduction="none")
        return chosen.new_zeros(ids.shape).masked_scatter(real, chosen)

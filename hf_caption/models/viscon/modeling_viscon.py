"""VISCON: masked convolutions with gated linear units, without attention (Base) or with it (Att)."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...core.errors import InputError
from ...core.tokens import PAD
from ..base.autoregressive import AutoregressiveModel, shifted
from ..generation.decoding import SearchOptions
from ..parts.configuration import VisconConfig
from ..parts.cpu import Linear, Packing, dropout
from ..parts.memory import Memory
from ..parts.outputs import Decoded
from ..parts.words import NEVER


@dataclass(frozen=True, kw_only=True)
class VisconOptions(SearchOptions):
    """`output_attentions` adds `attentions`: the last layer's weights, as (captions, positions, cells or regions)."""

    output_attentions: bool = False

    def check_against(self, config: VisconConfig) -> None:  # type: ignore[override]
        super().check_against(config)
        if self.output_attentions and config.attention is None:
            raise InputError("This is VISCON-Base, which has no attention to output.")
        if self.output_attentions and not self.return_dict_in_generate:
            raise InputError("output_attentions needs return_dict_in_generate=True.")


@dataclass
class _LayerCache:
    keys: Tensor | None  # (images, regions, width)
    inputs: Tensor | None = None  # (rows, kernel_size - 1, width): all that a step reads of the past
    weights: Tensor | None = None  # the attention of the latest call


class _Cache(NamedTuple):
    grid: Memory
    mean: Tensor  # (images, width)
    layers: list[_LayerCache]


class Attention(nn.Module):
    """Equations 8 to 10."""

    def __init__(self, config: VisconConfig) -> None:
        super().__init__()
        width = config.hidden_size
        self.query, self.key, self.merge = Linear(width, width), Linear(width, width), Linear(2 * width, width)
        self.score = nn.Linear(width, 1, bias=False) if config.attention == "additive" else None

    def forward(self, states: Tensor, grid: Memory, cache: _LayerCache, packing: Packing) -> Tensor:
        assert cache.keys is not None
        query = packing.apply(self.query, states)
        query = query.reshape(len(cache.keys), -1, states.shape[-1])  # an image's rows, end to end
        if self.score is None:
            scores = query @ cache.keys.mT * query.shape[-1] ** -0.5
        else:
            scores = self.score((query[:, :, None] + cache.keys[:, None]).tanh())[..., 0]
        weights = (scores if grid.mask is None else scores.masked_fill(~grid.mask[:, 0], NEVER)).softmax(-1)
        cache.weights = weights.view(*states.shape[:2], -1)
        return packing.apply(self.merge, torch.cat([states, (weights @ grid.states).view(states.shape)], dim=2))


class ConvolutionLayer(nn.Module):
    """Equations 6 and 7. The convolution is a matrix product over each position's window."""

    def __init__(self, config: VisconConfig) -> None:
        super().__init__()
        self.kernel_size, self.dropout = config.kernel_size, config.dropout
        self.convolution = Linear(config.kernel_size * config.hidden_size, 2 * config.hidden_size)
        self.attention = None if config.attention is None else Attention(config)

    def forward(self, states: Tensor, grid: Memory, cache: _LayerCache, packing: Packing) -> Tensor:
        rows, length, width = states.shape
        past = states.new_zeros(rows, self.kernel_size - 1, width) if cache.inputs is None else cache.inputs
        inputs = torch.cat([past, states], dim=1)
        cache.inputs = inputs[:, length:]
        windows = torch.cat([inputs[:, offset : offset + length] for offset in range(self.kernel_size)], dim=2)
        update = F.glu(packing.apply(self.convolution, windows))
        if self.attention is not None:
            update = self.attention(update, grid, cache, packing)
        return (states + dropout(update, self.dropout, self.training)) * 0.5**0.5


class VisconModel(AutoregressiveModel):
    """A convolutional captioner, whose decoding steps all cost the same.

    Example:

    ```python
    output = model.generate(**inputs, num_beams=3, output_attentions=True, return_dict_in_generate=True)
    ```
    """

    config: VisconConfig
    options_class = VisconOptions

    def __init__(self, config: VisconConfig) -> None:
        super().__init__(config)
        self.join = Linear(2 * config.hidden_size, config.hidden_size)
        self.layers = nn.ModuleList(ConvolutionLayer(config) for _ in range(config.decoder_layers))
        self.norm = nn.LayerNorm(config.hidden_size)
        self.post_init()

    def start(self, memory: Memory) -> _Cache:
        if self.encoder.on_grid:  # attention reads the cells, not the summary
            memory = Memory(memory.states[:, 1:], None if memory.mask is None else memory.mask[..., 1:])
        keys = [None if layer.attention is None else layer.attention.key(memory.states) for layer in self.layers]  # type: ignore[union-attr, operator]
        return _Cache(memory, memory.mean(), [_LayerCache(each) for each in keys])

    def states(self, tokens: Tensor, cache: _Cache, start: int = 0, mask: Tensor | None = None) -> Tensor:
        words = self.words(tokens) * self.config.hidden_size**0.5
        image = cache.mean.repeat_interleave(len(tokens) // len(cache.mean), 0)[:, None].expand_as(words)
        pairs, packing = dropout(torch.cat([words, image], dim=2), self.config.dropout, self.training), Packing(mask)
        states = packing.apply(self.join, pairs)  # equation 5
        for layer, layer_cache in zip(self.layers, cache.layers, strict=True):
            states = layer(states, cache.grid, layer_cache, packing)
        return self.norm(states)

    def reorder(self, cache: _Cache, rows: Tensor) -> None:
        for layer in cache.layers:
            assert layer.inputs is not None
            layer.inputs = layer.inputs.index_select(0, rows)

    def decode(self, memory: Memory, options: VisconOptions) -> Decoded:  # type: ignore[override]
        output = super().decode(memory, options)
        if options.output_attentions:
            self.states(shifted(output.sequences), cache := self.start(memory))
            weights = cache.layers[-1].weights
            assert weights is not None
            output = output._replace(attentions=weights * (output.sequences != PAD)[..., None])
        return output

"""SigLIP with fewer tokens: at a resolution other than its own, or with patches merged on the way through.

SigLIP has turned a few patches into registers, whose position vectors are up to ten times the length of the others.
Plain interpolation smears those over real patches, and little of the image survives.
So the table is interpolated without them, and they become blank tokens of their own.
"""

import math
from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers.modeling_outputs import BaseModelOutputWithPooling

_REGISTERS = 4  # as many as SigLIP-base has
FAR = 1e12  # more than the squared distance between any two tokens


def tokens_first(states: Tensor) -> Tensor:
    """The same values, laid out for the head. nn.MultiheadAttention transposes its input, and, frozen, would then
    copy its weights once a token.
    """
    return states.transpose(0, 1).contiguous().transpose(0, 1)


def resized_positions(table: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """From (patches, width): the registers' vectors, and those of a grid of `side` by `side`."""
    lengths = table.norm(dim=1)
    grid = table.T.unflatten(1, (math.isqrt(len(table)), -1))[None]
    plain = (lengths <= 3 * lengths.mean()).view(1, 1, *grid.shape[2:])
    sums, counts = (F.avg_pool2d(each, 3, stride=1, padding=1) for each in (grid * plain, plain.to(grid.dtype)))
    grid = F.interpolate(grid.where(plain, sums / counts.clamp(min=1e-3)), (side, side), mode="bicubic")
    return table[lengths.topk(min(_REGISTERS, len(table))).indices], grid[0].flatten(1).T


def merging(states: Tensor, attended: Tensor, registers: int, kept: int) -> Tensor:
    """Which token each joins, as ones in a matrix of (batch, registers + kept, tokens).

    The registers and the `kept` patches that were most `attended` stay. Each other patch joins the one most like it.
    """
    patches = states[:, registers:]
    patches = F.normalize(patches - patches.mean(1, keepdim=True), dim=2)
    slots = torch.arange(patches.shape[1], device=states.device)
    stays = (attended[:, registers:].topk(kept).indices[..., None] == slots).to(states.dtype)
    likeness = stays @ patches @ patches.mT + 3 * stays  # one that stays joins itself, even beside its twin
    own = torch.arange(registers, device=states.device).expand(len(states), -1)
    joins = torch.cat([own, registers + likeness.argmax(1)], dim=1)
    return (joins[:, None] == torch.arange(registers + kept, device=states.device)[:, None]).to(states.dtype)


def merging_by_cost(states: Tensor, attended: Tensor, kept: int) -> Tensor:
    """Which token each joins, as ones in a matrix of (batch, kept, tokens). This keeps the summary better.

    To merge a token costs its attention times its squared distance to the nearest token that has more attention.
    The `kept` costliest tokens stay, and each other token joins the nearest of them.
    """
    distances = torch.cdist(states.float(), states.float()).square()
    outranked = attended[:, None] > attended[..., None]
    stay = (attended * distances.where(outranked, FAR).amin(2)).topk(kept).indices
    distances = distances - FAR * torch.eye(states.shape[1], device=states.device)  # one that stays joins itself
    joins = distances.take_along_dim(stay[..., None], dim=1).argmin(1)
    return (joins[:, None] == torch.arange(kept, device=states.device)[:, None]).to(states.dtype)


def _attend(attention: Any, states: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
    """The attention's output and weights. A token draws as much attention as all the patches in it would."""
    query, key, value = (
        project(states).unflatten(2, (attention.num_heads, -1)).transpose(1, 2)
        for project in (attention.q_proj, attention.k_proj, attention.v_proj)
    )
    weights = (query @ key.mT * attention.scale + sizes.log().mT[:, None]).softmax(-1)
    return attention.out_proj((weights @ value).transpose(1, 2).flatten(2)), weights


def _run_layer(
    layer: Any, registers: int, kept: int | None, keep_grid: bool, states: Tensor, sizes: Tensor
) -> tuple[Tensor, Tensor, Tensor | None]:
    """The layer's output, how many patches each of its tokens holds, and the merging that it did, if any."""
    update, weights = _attend(layer.self_attn, layer.layer_norm1(states), sizes)
    states, merge = states + update, None
    if kept is not None and kept < states.shape[1] - registers:
        attended = weights.detach().sum((1, 2), dtype=torch.float32)
        if keep_grid:
            merge, shares = merging(states, attended, registers, kept), sizes
        else:
            merge = merging_by_cost(states.detach(), attended, registers + kept)
            shares = attended[..., None].to(states.dtype)
        states, sizes = merge @ (states * shares) / (merge @ shares), merge @ sizes
    return states + layer.mlp(layer.layer_norm2(states)), sizes, merge


def run_reduced(
    model: Any,
    pixel_values: Tensor,
    kept_patches: Sequence[int] = (),
    keep_grid: bool = True,
    registers_apart: bool = True,
) -> BaseModelOutputWithPooling:
    """For each patch, the output of the token that it has joined. The summary reads the registers too.

    `kept_patches` holds, for each layer from the first, the most patches that go on from its attention.
    Without `keep_grid`, they are merged in the way that serves the summary alone.
    """
    project = model.embeddings.patch_embedding
    patches = project(pixel_values)
    table = model.embeddings.position_embedding.weight.float()
    registers, positions = resized_positions(table, patches.shape[-1]) if registers_apart else (table[:0], table)
    tokens = [(registers + project.bias).expand(len(patches), -1, -1), patches.flatten(2).mT + positions]
    states = torch.cat(tokens, dim=1).to(model.dtype)
    sizes, merges = torch.ones_like(states[..., :1]), []
    for layer, kept in zip_longest(model.encoder.layers, kept_patches):
        step = partial(_run_layer, layer, len(registers), kept, keep_grid)
        if layer.gradient_checkpointing and layer.training:
            step = partial(layer._gradient_checkpointing_func, step)
        states, sizes, merge = step(states, sizes)
        merges += [] if merge is None else [merge]
    states, summary = model.post_layernorm(states), None
    if (head := getattr(model, "head", None)) is not None:
        probe = head.probe.expand(len(states), -1, -1)
        states_by_token = tokens_first(states)
        pooled = head.attention(probe, states_by_token, states_by_token, key_padding_mask=sizes[..., 0].log())[0]
        summary = (pooled + head.mlp(head.layernorm(pooled)))[:, 0]
    for merge in reversed(merges):
        states = merge.mT @ states
    return BaseModelOutputWithPooling(states[:, len(registers) :], summary)

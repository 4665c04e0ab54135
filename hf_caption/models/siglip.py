"""SigLIP at a resolution other than its own.

SigLIP has turned a few patches into registers, whose position vectors are up to ten times the length of the others.
Plain interpolation smears those over real patches, and little of the image survives.
So the table is interpolated without them, and they become blank tokens of their own.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers.modeling_outputs import BaseModelOutputWithPooling

_REGISTERS = 4  # as many as SigLIP-base has


def resized_positions(table: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """From (patches, width): the registers' vectors, and those of a grid of `side` by `side`."""
    lengths = table.norm(dim=1)
    grid = table.T.unflatten(1, (math.isqrt(len(table)), -1))[None]
    plain = (lengths <= 3 * lengths.mean()).view(1, 1, *grid.shape[2:])
    sums, counts = (F.avg_pool2d(each, 3, stride=1, padding=1) for each in (grid * plain, plain.to(grid.dtype)))
    grid = F.interpolate(grid.where(plain, sums / counts.clamp(min=1e-3)), (side, side), mode="bicubic")
    return table[lengths.topk(min(_REGISTERS, len(table))).indices], grid[0].flatten(1).T


def run_resized(model: Any, pixel_values: Tensor) -> BaseModelOutputWithPooling:
    """The model's output for the patches. Its summary reads the registers too."""
    project = model.embeddings.patch_embedding
    patches = project(pixel_values)
    registers, positions = resized_positions(model.embeddings.position_embedding.weight.float(), patches.shape[-1])
    tokens = torch.cat([(registers + project.bias).expand(len(patches), -1, -1), patches.flatten(2).mT + positions], 1)
    states = model.post_layernorm(model.encoder(inputs_embeds=tokens.to(model.dtype)).last_hidden_state)
    summary = model.head(states) if hasattr(model, "head") else None
    return BaseModelOutputWithPooling(states[:, len(registers) :], summary)

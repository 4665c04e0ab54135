"""A frozen vision model whose output is one summary token and a small grid."""

import inspect
import math
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import MODEL_MAPPING, AutoModel, PreTrainedConfig, PreTrainedModel


def vision_model_arguments(config: PreTrainedConfig) -> dict[str, Any]:
    """Leave out an optional pooler: classification checkpoints, such as ViT's, have no weights for it."""
    accepted = inspect.signature(MODEL_MAPPING[type(config)].__init__).parameters
    return {"add_pooling_layer": False} if "add_pooling_layer" in accepted else {}


def _tokens_first(_: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    # nn.MultiheadAttention transposes its input; frozen, it then copies its weights once a token.
    return (inputs[0].transpose(0, 1).contiguous().transpose(0, 1), *inputs[1:])


class Backbone(nn.Module):
    """Pixels (batch, 3, size, size) to features (batch, 1 + grid_size ** 2, width)."""

    def __init__(self, config: PreTrainedConfig, grid_size: int) -> None:
        super().__init__()
        self.grid_size = grid_size
        self.adopt(AutoModel.from_config(config, **vision_model_arguments(config)))

    def adopt(self, model: PreTrainedModel) -> None:
        """Use this vision model, and freeze it."""
        self.model: Any = model
        if model.config.model_type == "siglip_vision_model" and hasattr(model, "head"):
            self.model.head.register_forward_pre_hook(_tokens_first)
        self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        """Stay in evaluation mode, so that batch-norm statistics never move."""
        return super().train(False)

    @torch.no_grad()
    def forward(self, pixel_values: Tensor) -> Tensor:
        output = self.model(pixel_values=pixel_values.to(self.model.device, self.model.dtype))
        grid = output.last_hidden_state
        summary = getattr(output, "pooler_output", None)
        if grid.ndim == 3:  # (batch, class and register tokens + patches, width)
            side = math.isqrt(grid.shape[1])
            if summary is None and grid.shape[1] > side**2:
                summary = grid[:, 0]
            grid = grid[:, -(side**2) :].transpose(1, 2).unflatten(2, (side, side))
        if summary is None:
            summary = grid.mean((2, 3))
        cells = F.adaptive_avg_pool2d(grid, self.grid_size).flatten(2).transpose(1, 2)
        return torch.cat([summary.flatten(1)[:, None].to(cells.dtype), cells], dim=1)

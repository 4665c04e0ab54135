"""A vision model whose output is one summary token and a small grid, or a detector's regions. It starts frozen."""

import hashlib
import inspect
import json
import math
from collections.abc import Iterator
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import MODEL_MAPPING, AutoModel, AutoModelForObjectDetection, PreTrainedConfig

from ..parts.configuration import DETECTORS, CaptionConfig
from ..parts.cpu import use_quick_linears
from .siglip import run_reduced, tokens_first


def vision_loader(config: PreTrainedConfig) -> Any:
    return AutoModelForObjectDetection if config.model_type in DETECTORS else AutoModel


def vision_model_arguments(config: PreTrainedConfig) -> dict[str, Any]:
    """Leave out an optional pooler: classification checkpoints, such as ViT's, have no weights for it."""
    model_class: Any = MODEL_MAPPING[type(config)]
    accepted = inspect.signature(model_class.__init__).parameters
    return {"add_pooling_layer": False} if "add_pooling_layer" in accepted else {}


def _tokens_first(_: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return (tokens_first(inputs[0]), *inputs[1:])


def fingerprint(settings: object, weights: dict[str, Tensor]) -> str:
    key = hashlib.sha256(json.dumps(settings, sort_keys=True, default=str).encode())
    for _, weight in sorted(weights.items()):
        key.update(weight.float().cpu().contiguous().numpy().data)
    return key.hexdigest()[:24]


class Backbone(nn.Module):
    """Pixels (batch, 3, size, size) to features (batch, 1 + grid_size ** 2, width). The first is the summary.

    A detector's features are regions instead: its `num_regions` surest objects.
    """

    def __init__(self, config: CaptionConfig) -> None:
        super().__init__()
        self.grid_size, self.num_regions = config.grid_size, config.num_regions
        self.kept_patches = tuple(config.kept_patches or ())
        self.register_tokens = config.register_tokens
        self.engine: Any = None  # another runtime that stands in for `forward`: a callable with a `name`
        vision = config.vision_config
        assert isinstance(vision, PreTrainedConfig)
        self.adopt(vision_loader(vision).from_config(vision, **vision_model_arguments(vision)))

    def adopt(self, model: Any) -> None:
        """Use this vision model, and freeze it."""
        self.model: Any = model
        resizes = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
        self.fixed_size = model.config.image_size if resizes else None  # what its position table was learned at
        use_quick_linears(model)
        if model.config.model_type == "siglip_vision_model" and hasattr(model, "head"):
            self.model.head.register_forward_pre_hook(_tokens_first)
        self.requires_grad_(False).eval()

    def fingerprint(self, *settings: object) -> str:
        """A name for what this computes, given these further settings."""
        ignored = ("transformers_version", "_name_or_path", "architectures", "dtype", "id2label", "label2id")
        config = {key: value for key, value in self.model.config.to_dict().items() if key not in ignored}
        shape = self.num_regions if self.model.config.model_type in DETECTORS else self.grid_size
        settings += self.kept_patches + (() if self.register_tokens else ("registers in place",))
        return fingerprint([config, shape, self.engine and self.engine.name, settings], self.model.state_dict())

    @property
    def learns(self) -> bool:
        """Whether any weight takes gradients: it was unfrozen, or peft has added adapters."""
        return any(weight.requires_grad for weight in self._weights())

    def _weights(self) -> Iterator[Tensor]:
        """As `parameters()`, which is empty in the copies that DataParallel runs."""
        for module in self.modules():
            own = vars(module).get("_former_parameters", module._parameters)
            yield from (weight for weight in own.values() if weight is not None)

    def train(self, mode: bool = True) -> Self:
        """A frozen backbone stays in evaluation mode. Batch-norm statistics never move, frozen or not."""
        super().train(mode and self.learns)
        for module in self.modules():
            if isinstance(module, nn.modules.batchnorm._BatchNorm):
                module.eval()
        return self

    def forward(self, pixel_values: Tensor) -> Tensor:
        needs_gradients = torch.is_grad_enabled() and self.learns
        if self.engine is not None and not needs_gradients:
            return self.engine(pixel_values)
        with torch.set_grad_enabled(needs_gradients):
            output = self._run(pixel_values.to(next(self._weights())))
            return self.features(output)

    def is_reduced(self, image_size: int) -> bool:
        """Whether this is SigLIP on fewer tokens than it was trained with."""
        is_siglip = self.model.config.model_type == "siglip_vision_model"
        return is_siglip and (image_size != self.fixed_size or bool(self.kept_patches))

    def has_registers_apart(self, image_size: int) -> bool:
        return self.is_reduced(image_size) and (self.register_tokens or image_size != self.fixed_size)

    def _run(self, pixel_values: Tensor) -> Any:
        size = pixel_values.shape[-1]
        if self.is_reduced(size):
            return run_reduced(
                self.model, pixel_values, self.kept_patches, self.grid_size > 0, self.has_registers_apart(size)
            )
        resizing = {} if self.fixed_size in (None, size) else {"interpolate_pos_encoding": True}
        return self.model(pixel_values=pixel_values, **resizing)

    def features(self, output: Any) -> Tensor:
        """The features in the vision model's output."""
        if self.model.config.model_type in DETECTORS:
            return _surest_regions(output, self.num_regions)
        return _summary_and_grid(output, self.grid_size)


def _surest_regions(output: Any, count: int) -> Tensor:
    confidence = output.logits.softmax(-1)[..., :-1].amax(-1)  # the last class is "no object"
    surest = confidence.topk(min(count, confidence.shape[1])).indices
    return output.last_hidden_state.take_along_dim(surest[..., None], dim=1)


def _summary_and_grid(output: Any, grid_size: int) -> Tensor:
    grid = output.last_hidden_state
    summary = getattr(output, "pooler_output", None)
    if grid.ndim == 3:  # (batch, class and register tokens + patches, width)
        side = math.isqrt(grid.shape[1])
        if summary is None and grid.shape[1] > side**2:
            summary = grid[:, 0]
        grid = grid[:, -(side**2) :].unflatten(1, (side, side))
    else:
        grid = grid.permute(0, 2, 3, 1)  # (batch, rows, columns, width)
    if summary is None:
        summary = grid.mean((1, 2))
    summary = summary.flatten(1)[:, None].to(grid.dtype)
    if grid_size == 0:
        return summary
    cells = _average_pool(_average_pool(grid, 1, grid_size), 2, grid_size)
    return torch.cat([summary, cells.flatten(1, 2)], dim=1)


def _average_pool(grid: Tensor, dim: int, cells: int) -> Tensor:
    """Adaptive average pooling along one axis. On MPS, torch's own refuses sizes that do not divide, as 14 to 4."""
    length = grid.shape[dim]
    windows = [(cell * length // cells, -(-(cell + 1) * length // cells)) for cell in range(cells)]
    return torch.stack([grid.narrow(dim, start, end - start).mean(dim) for start, end in windows], dim)

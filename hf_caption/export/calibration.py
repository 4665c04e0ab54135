"""Find what SigLIP's int8 graph needs beside the weights: above all, which input channels of each layer are huge.

Which channels are huge hardly depends on the picture, so drawn pictures find them and no photos are needed.
"""

from contextlib import ExitStack
from functools import partial

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor, nn
from torch.nn import functional as F

from ..models.vision.backbone import Backbone
from ..models.vision.siglip import resized_positions

_SMOOTHED = ("self_attn.q_proj", "self_attn.out_proj", "mlp.fc1")

# Each picture's number of shapes, and how many times smaller than the largest its smallest can be.
_PICTURES = ((40, 8), (120, 20), (360, 40), (1080, 80))


def _dead_leaves(shapes: int, smallest: int, size: int, random: np.random.Generator) -> np.ndarray:
    """Shapes of all sizes that cover each other, under some grain: the statistics of a photo, from -1 to 1."""
    picture = Image.new("RGB", (2 * size, 2 * size), "grey")
    pen = ImageDraw.Draw(picture)
    for radius in np.sort(1.3 * size / (1 + smallest * random.random(shapes)))[::-1]:
        centre, radii = 2 * size * random.random(2), radius * random.uniform(0.3, 1.5, 2)
        colour = (random.integers(256) + random.normal(0, 30, 3)).clip(0, 255).astype(int)
        draw = pen.ellipse if random.random() < 0.5 else pen.rectangle
        draw([*(centre - radii), *(centre + radii)], fill=tuple(colour))
    values = 0.8 * (np.asarray(picture.reduce(2), np.float32).transpose(2, 0, 1) / 127.5 - 1)
    for side in (4, 9, 19, 45, 112):
        grain = Image.fromarray(random.normal(0, 0.06, (side, side)).astype(np.float32))
        values += np.asarray(grain.resize((size, size), Image.Resampling.BICUBIC))
    return values.clip(-1, 1)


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


@torch.no_grad()
def calibrate(backbone: Backbone, image_size: int) -> dict[str, np.ndarray]:
    """What `siglip_graph` takes as its `calibration`."""
    found = _input_ranges(backbone, image_size)
    side, registers = image_size // backbone.model.config.patch_size, 0
    if backbone.has_registers_apart(image_size):
        table = backbone.model.embeddings.position_embedding.weight.float()
        found["registers"], found["positions"] = resized_positions(table, side)
        registers = len(found["registers"])
    if backbone.grid_size:
        cells = F.adaptive_avg_pool2d(torch.eye(side**2).view(-1, side, side), backbone.grid_size).flatten(1).T
        found["cells"] = F.pad(cells, (registers, 0))
    return {name: value.float().numpy(force=True) for name, value in found.items()}


def _input_ranges(backbone: Backbone, image_size: int) -> dict[str, Tensor]:
    """For each layer that is smoothed, the largest magnitude in each channel of its input."""
    ranges = {}

    def note(name: str, _: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        ranges[name] = inputs[0].abs().amax((0, 1))

    random = np.random.default_rng(0)
    pictures = np.stack([_dead_leaves(*each, image_size, random) for each in _PICTURES])
    with ExitStack() as hooks:
        for name, layer in backbone.model.encoder.named_modules(prefix="encoder"):
            if name.endswith(_SMOOTHED):
                hooks.enter_context(layer.register_forward_pre_hook(partial(note, name)))
        backbone(torch.from_numpy(pictures))
    return ranges

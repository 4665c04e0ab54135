"""SmoothQuant (Xiao et al. 2023): move the range of a few huge input channels into the weights that read them.

Which channels are huge hardly depends on the picture, so drawn pictures find them and no photos are needed.
"""

from collections.abc import Iterable
from contextlib import ExitStack

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor, nn

from ..models.backbone import Backbone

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


def input_ranges(backbone: Backbone, layers: Iterable[nn.Module], image_size: int) -> dict[nn.Module, np.ndarray]:
    """For each of these layers, the largest magnitude in each channel of its input."""
    ranges = {}

    def note(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        ranges[layer] = inputs[0].abs().amax((0, 1)).float().cpu().numpy()

    random = np.random.default_rng(0)
    pictures = np.stack([_dead_leaves(*each, image_size, random) for each in _PICTURES])
    with ExitStack() as hooks, torch.no_grad():
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(note))
        backbone(torch.from_numpy(pictures))
    return ranges


def smoothing_scale(input_range: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """What to divide each input channel by, and multiply its weights by, so that both are as easy to round."""
    input_range = input_range.clip(min=0.3 * np.median(input_range) + 1e-6)  # a channel that was quiet may not stay so
    magnitudes = np.abs(weight) + 1e-12
    weight_range = (magnitudes / magnitudes.max(1, keepdims=True)).max(0).clip(min=1e-3)
    # In quarter octaves, so that a machine's own rounding errors seldom give it other weights.
    return np.exp2(np.rint(2 * np.log2(input_range / weight_range)) / 4)

"""Run a PyTorch model's backbone under ONNX Runtime, from an export that is made once and cached."""

import logging
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..core.errors import InputError
from ..export.calibration import calibrate, suits
from ..export.tracing import trace_backbone
from ..files import cache_folder
from ..models.base.modeling_base import CaptionModel
from ..models.integration.processing import CaptionProcessor
from ..models.vision.backbone import Backbone
from .backends import SMALL_MODEL, check_backend, made_once, warn_of_fallback
from .graphs.siglip_graph import siglip_graph
from .sessions import Graph, run_images

logger = logging.getLogger(__name__)

_VERSION = 3  # raise it when the export would give other values


def use_onnx(model: CaptionModel, processor: CaptionProcessor) -> None:
    """From now on, run the model's backbone on the CPU under ONNX Runtime, with int8 weights.

    The first call for a backbone exports it. The model's own weights, and what it saves, stay as they are.
    """
    if (backbone := model.backbone) is None:
        raise InputError("This model reads region features, so it has no backbone for ONNX Runtime to run.")
    backbone.engine = None
    settings = _VERSION, processor.image_size
    path = cache_folder("onnx") / f"{backbone.fingerprint(*settings)}.onnx"
    made_once(path, lambda scratch: _export(backbone, processor.image_size, scratch))
    backbone.engine = Engine(Graph(path), processor.image_size)


def use_backend(model: CaptionModel, processor: CaptionProcessor, backend: str) -> None:
    """With "auto", a model that is on the CPU gets ONNX Runtime if its backbone can be exported."""
    check_backend(backend)
    if backend == "onnx":
        use_onnx(model, processor)
    elif backend == "auto" and model.device.type == "cpu" and model.backbone is not None:
        try:
            if 4 * model.num_parameters() > SMALL_MODEL:
                use_onnx(model, processor)
        except Exception as error:  # exporters raise many kinds
            warn_of_fallback("backbone", error)


def _export(backbone: Backbone, image_size: int, path: Path) -> None:
    logger.info("Exporting the backbone to ONNX. This is done once.")
    if suits(backbone):
        weights = {name: value.float().numpy(force=True) for name, value in backbone.model.state_dict().items()}
        settings = backbone.model.config.to_dict(), image_size, backbone.kept_patches
        path.write_bytes(siglip_graph(weights, calibrate(backbone, image_size), *settings).SerializeToString())
    else:
        trace_backbone(backbone, image_size, path)


class Engine:
    """Stands in for a backbone's `forward`."""

    def __init__(self, graph: Graph, image_size: int) -> None:
        self.graph, self.name, self.image_size = graph, graph.path.stem, image_size

    def __call__(self, pixel_values: Tensor) -> Tensor:
        if pixel_values.shape[1:] != (3, self.image_size, self.image_size):
            raise InputError(f"The ONNX export reads images of {self.image_size} pixels: use the model's processor.")
        found = run_images(list(pixel_values.detach().float().cpu().numpy()), self.graph)
        return torch.from_numpy(np.concatenate([outputs["features"] for outputs in found]))

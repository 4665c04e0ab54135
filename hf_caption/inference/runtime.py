"""Run a model's backbone under ONNX Runtime, from an export that is made once and cached."""

import logging
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor

from ..files import atomically, cache_folder
from ..models.errors import InputError
from ..models.modeling_base import CaptionModel
from ..models.processing import CaptionProcessor

logger = logging.getLogger(__name__)

BACKENDS = ("auto", "torch", "onnx")
_VERSION = 1  # raise it when the export would give other values


def use_onnx(model: CaptionModel, processor: CaptionProcessor) -> None:
    """From now on, run the model's backbone on the CPU under ONNX Runtime, with int8 weights.

    The first call for a backbone exports it. The model's own weights, and what it saves, stay as they are.
    """
    if not all(find_spec(name) for name in ("onnx", "onnxruntime", "onnxscript")):
        raise ImportError("The ONNX back end is not installed. In hf-caption's folder, run: pip install '.[onnx]'")
    if (backbone := model.backbone) is None:
        raise InputError("This model reads region features, so it has no backbone for ONNX Runtime to run.")
    backbone.engine = None
    path = cache_folder("onnx") / f"{backbone.fingerprint(_VERSION, processor.image_size)}.onnx"
    with FileLock(f"{path}.lock"):
        if not path.is_file():
            from .export import export

            logger.info("Exporting the backbone to ONNX. This is done once.")
            with atomically(path, sync=True) as scratch:
                export(backbone, processor.image_size, scratch)
    backbone.engine = _Engine(path, processor.image_size)


def use_backend(model: CaptionModel, processor: CaptionProcessor, backend: str) -> None:
    if backend not in BACKENDS:
        raise InputError(f"backend must be one of {', '.join(BACKENDS)}, not {backend!r}.")
    if backend == "onnx" or (backend == "auto" and model.device.type == "cpu" and model.backbone is not None):
        use_onnx(model, processor)


class _Engine:
    """Runs images one by one, so that no image's rounding depends on the others in its batch."""

    def __init__(self, path: Path, image_size: int) -> None:
        self.path, self.name, self.image_size = path, path.stem, image_size
        self._sessions: dict[int, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_sessions": {}}

    def _session(self, threads: int) -> Any:
        if threads not in self._sessions:
            import onnxruntime

            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads, options.log_severity_level = threads, 3
            options.add_session_config_entry("session.force_spinning_stop", "1")  # leave the cores to the decoder
            try:
                self._sessions[threads] = onnxruntime.InferenceSession(self.path, options, ["CPUExecutionProvider"])
            except onnxruntime.capi.onnxruntime_pybind11_state.InvalidProtobuf:
                raise OSError(f"The export {self.path} is damaged: delete it, and it is made again.") from None
        return self._sessions[threads]

    def __call__(self, pixel_values: Tensor) -> Tensor:
        if pixel_values.shape[1:] != (3, self.image_size, self.image_size):
            raise InputError(f"The ONNX export reads images of {self.image_size} pixels: use the model's processor.")
        images, cores = pixel_values.float().cpu().numpy()[:, None], torch.get_num_threads()
        # An image a core wastes less than all cores on each image, if there are images enough.
        workers = cores if len(images) >= 2 * cores else 1
        session = self._session(cores // workers)
        with ThreadPoolExecutor(workers) as pool:
            features = (pool.map if workers > 1 else map)(lambda one: session.run(None, {"pixels": one})[0], images)
            return torch.from_numpy(np.concatenate(list(features)))

"""Write a backbone as an ONNX graph for one image, with int8 weights in its matrix products."""

import copy
import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import Tensor, nn
from torch.nn import functional as F

from ..models.backbone import Backbone


class _ScaledByToken(nn.Linear):
    """Brings each token to a range of its own first. Else the few huge ones would round the others to nothing."""

    def forward(self, input: Tensor) -> Tensor:
        scale = input.amax(-1, keepdim=True).clamp(min=0.5)
        output = F.linear(input * scale.reciprocal(), self.weight) * scale
        return output if self.bias is None else output + self.bias


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter and the quantizer both talk of their own workings."""
    handlers, level = logging.root.handlers[:], logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)
        logging.root.handlers = handlers


def trace_backbone(backbone: Backbone, image_size: int, path: Path) -> None:
    backbone = copy.deepcopy(backbone).to("cpu", torch.float32)
    for module in backbone.modules():
        if isinstance(module, nn.Linear) and module.in_features >= 2 * module.out_features:  # the end of an MLP
            module.__class__ = _ScaledByToken
    with _quiet(), tempfile.TemporaryDirectory(dir=path.parent) as folder:
        program = torch.onnx.export(
            backbone,
            (torch.zeros(1, 3, image_size, image_size),),
            input_names=["pixels"],
            output_names=["features"],
            verbose=False,
        )
        assert program is not None
        program.save(exact := Path(folder, "fp32.onnx"))
        quantize_dynamic(
            exact,
            path,
            op_types_to_quantize=["MatMul"],  # int8 convolutions are slower than fp32 ones
            per_channel=True,
            reduce_range=True,  # without VNNI, products of full 8-bit weights overflow
            weight_type=QuantType.QInt8,
        )

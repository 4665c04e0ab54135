"""A linear layer that picks a quicker CPU kernel for inference.

torch sends fp32 products to MKL. On AMD processors MKL is slow for few rows and leaves AVX-512 unused, where the
oneDNN that torch also ships is not.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def _mkl_is_slow() -> bool:
    name = torch.cpu.get_capabilities().get("cpu_name", "") if hasattr(torch.cpu, "get_capabilities") else ""
    return "AMD" in name and torch.backends.mkl.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")


_MKL_IS_SLOW = _mkl_is_slow()
_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
_SMALL = 1 << 16  # weights: below this, oneDNN's set-up costs more than it saves


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if not (
        _MKL_IS_SLOW
        and not torch.is_grad_enabled()
        and inputs.is_cpu
        and inputs.dtype == weight.dtype == torch.float32
        and weight.numel() >= _SMALL
        and inputs.numel()
        and not (torch.is_autocast_enabled("cpu") or torch.compiler.is_compiling() or torch.jit.is_tracing())
    ):
        return F.linear(inputs, weight, bias)
    outputs, width = weight.shape
    rows, shape = inputs.numel() // width, (*inputs.shape[:-1], outputs)
    if not _HAS_AVX512 and 3 < rows <= 48 and outputs % 2 == 0 and bias is not None:
        flat = inputs.reshape(1, rows, width).expand(2, -1, -1)  # as a batch, each core reads half of the weights
        return torch.bmm(flat, weight.view(2, -1, width).mT).transpose(0, 1).reshape(shape).add_(bias)
    if rows > 16 or bias is None:
        return (_onednn if _HAS_AVX512 else F.linear)(inputs, weight, bias)
    # With few rows, reading the weights is the cost. So they are the left operand, which no kernel copies first.
    flat = inputs.reshape(rows, width)
    if rows > 3:
        return _onednn(weight, flat, None).T.contiguous().add_(bias).view(shape)
    if outputs % 2:
        return torch.cat([_halves(flat, weight[:-1], bias[:-1]), F.linear(flat, weight[-1:], bias[-1:])], 1).view(shape)
    return _halves(flat, weight, bias).contiguous().view(shape)


def _halves(flat: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """MKL gives so small a product one core, but a batch of its two halves two."""
    columns = torch.baddbmm(bias.view(2, -1, 1), weight.view(2, -1, flat.shape[1]), flat.T.expand(2, -1, -1))
    return columns.view(-1, flat.shape[0]).T


def _onednn(left: Tensor, right: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(left, right, bias, "none", [], "")


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


def use_quick_linears(model: nn.Module) -> None:
    """Turn another library's plain linear layers into ours. Their weights and names stay as they are."""
    for module in model.modules():
        if type(module) is nn.Linear:
            module.__class__ = Linear

"""Every trick for CPUs. Each function computes what its namesake in torch does, and the layers just call it.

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


def attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
    if not (query.requires_grad and query.is_cpu):
        return F.scaled_dot_product_attention(query, key, value, attn_mask=mask)
    # On texts this short, the fused CPU kernel's backward pass takes a third of a training step.
    with torch.autocast("cpu", enabled=False):
        scores = query.float() @ key.float().mT * query.shape[-1] ** -0.5
        if mask is not None:
            scores = scores.masked_fill(~mask, float("-inf"))
        return (scores.softmax(-1) @ value.float()).to(query.dtype)


def dropout(states: Tensor, rate: float, training: bool) -> Tensor:
    if not (training and rate):
        return states
    if not states.is_cpu:
        return F.dropout(states, rate)
    # torch's CPU dropout draws a number for each value, on one core. This cuts each draw in four.
    bits = torch.empty(states.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
    kept = bits[: states.numel()].view(states.shape) >= round(rate * 65535) - 32768
    return states * kept.view(torch.uint8).to(states.dtype).mul_(1 / (1 - rate))


class Packing:
    """Training on a CPU drops the padding, a third of a batch, for all but attention. With no mask, nothing changes."""

    def __init__(self, mask: Tensor | None = None) -> None:
        self.mask = mask if mask is not None and mask.is_cpu and torch.is_grad_enabled() else None
        self.index = torch.empty(0) if self.mask is None else self.mask.flatten().nonzero()[:, 0]

    def pack(self, states: Tensor) -> Tensor:
        return states if self.mask is None else states.reshape(self.mask.numel(), -1).index_select(0, self.index)

    def unpack(self, states: Tensor) -> Tensor:
        if self.mask is None:
            return states
        padded = states.new_zeros(self.mask.numel(), states.shape[1]).index_copy_(0, self.index, states)
        return padded.view(*self.mask.shape, -1)

    def apply(self, layer: nn.Module, states: Tensor) -> Tensor:
        return self.unpack(layer(self.pack(states)))

"""The quicker CPU paths give what torch's own do."""

import pytest
import torch
from torch.nn import functional as F

from hf_caption.models.parts import cpu
from hf_caption.models.parts.cpu import attention, dropout
from hf_caption.models.parts.layers import causal_mask


@pytest.mark.parametrize("shape", [(1, 1), (2, 1), (1, 3), (1, 11), (4, 4), (3, 12), (2,), (0,)], ids=str)
@pytest.mark.parametrize(("outputs", "biased"), [(256, True), (259, True), (256, False)])
@pytest.mark.parametrize("avx512", [False, True])
def test_linear(shape, outputs, biased, avx512, monkeypatch):
    monkeypatch.setattr(cpu, "_HAS_AVX512", avx512)
    monkeypatch.setattr(cpu, "_MKL_IS_SLOW", torch.backends.mkl.is_available())
    inputs, weight = torch.randn(*shape, 2, 256)[..., 1, :], torch.randn(outputs, 256) / 16
    bias = torch.randn(outputs) if biased else None
    with torch.no_grad():
        found = cpu.linear(inputs, weight, bias)
    torch.testing.assert_close(found, F.linear(inputs, weight, bias), check_stride=0 not in shape and 1 not in shape)


def test_attention_in_training_equals_the_fused_kernel():
    query, key, value = torch.randn(3, 2, 4, 5, 8)
    fused = attention(query, key, value, causal_mask(5, "cpu"))
    torch.testing.assert_close(attention(query.requires_grad_(), key, value, causal_mask(5, "cpu")), fused)


def test_dropout_drops_at_its_rate_and_keeps_the_mean():
    dropped = dropout(torch.ones(301, 333), 0.3, training=True)
    assert (dropped == 0).float().mean() == pytest.approx(0.3, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.01)

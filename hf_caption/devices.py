"""Choose where to compute, and in which precision."""

import os

import torch

from .models.errors import InputError

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}


def choose_device(device: str | torch.device | None) -> torch.device:
    """The named device if it works, or with no name, a GPU if there is one: under a launcher, this process's own."""
    try:
        chosen = torch.device(device or torch.accelerator.current_accelerator(check_available=True) or "cpu")
        if chosen.type == "cuda" and chosen.index is None and torch.cuda.is_available():
            chosen = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
        torch.empty(0, device=chosen)
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"Cannot use the device {device}: {str(error).splitlines()[0]}") from None
    return chosen


def choose_dtype(name: str | None, device: torch.device) -> torch.dtype:
    if name is None:
        name = "bf16" if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    if name not in _DTYPES:
        raise InputError(f"dtype must be fp32 or bf16, not {name!r}.")
    return _DTYPES[name]

"""Choose where to compute, and in which precision. torch is imported only once it is needed."""

import os
import sys
from importlib.metadata import version
from typing import TYPE_CHECKING

from .models.errors import InputError

if TYPE_CHECKING:
    import torch

_LINUX_DRIVERS = ("/proc/driver/nvidia", "/dev/nvidiactl", "/dev/kfd", "/dev/dxg")  # NVIDIA's, AMD's and WSL's


def finds_gpu() -> bool:
    """Whether `choose_device` would take a GPU. Where there can be none, torch is not imported to ask."""
    build = version("torch").partition("+")[2]
    if sys.platform == "linux" and not build.startswith("xpu"):
        possible = any(map(os.path.exists, _LINUX_DRIVERS)) and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1")
    else:
        possible = sys.platform == "darwin" or bool(build)  # PyPI's build for Windows has no GPU code
    return possible and build != "cpu" and choose_device(None).type != "cpu"


def choose_device(device: "str | torch.device | None") -> "torch.device":
    """The named device if it works, or with no name, a GPU if there is one: under a launcher, this process's own."""
    import torch

    try:
        chosen = torch.device(device or torch.accelerator.current_accelerator(check_available=True) or "cpu")
        if chosen.type == "cuda" and chosen.index is None and torch.cuda.is_available():
            chosen = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
        torch.empty(0, device=chosen)
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"Cannot use the device {device}: {str(error).splitlines()[0]}") from None
    return chosen


def choose_dtype(name: str | None, device: "torch.device") -> "torch.dtype":
    import torch

    if name is None:
        name = "bf16" if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    if name not in ("fp32", "bf16"):
        raise InputError(f"dtype must be fp32 or bf16, not {name!r}.")
    return torch.float32 if name == "fp32" else torch.bfloat16

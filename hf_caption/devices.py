"""Choose where to compute, and in which precision. torch is imported only once it is needed."""

import functools
import logging
import os
import sys
from importlib.metadata import version
from typing import TYPE_CHECKING

from .core.errors import InputError
from .extras import has_torch

if TYPE_CHECKING:
    import torch

logger = logging.getLogger(__name__)

_LINUX_DRIVERS = ("/proc/driver/nvidia", "/dev/nvidiactl", "/dev/kfd", "/dev/dxg")  # NVIDIA's, AMD's and WSL's


def finds_gpu() -> bool:
    """Whether `choose_device` would take a GPU. Where there can be none, torch is not imported to ask."""
    if not has_torch():
        return False
    build = version("torch").partition("+")[2]
    if sys.platform == "linux":
        possible = any(map(os.path.exists, _LINUX_DRIVERS)) and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1")
    else:
        possible = bool(build)  # PyPI's builds for Windows and macOS have no CUDA
    return possible and build not in ("cpu", "xpu") and choose_device(None).type != "cpu"


def choose_device(device: "str | torch.device | None") -> "torch.device":
    """The named device if it works. With no name, a CUDA GPU that works, or else the CPU.

    Under a launcher, the GPU is this process's own. Other kinds, such as MPS, are taken only by name.
    """
    import torch

    try:
        chosen = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        if chosen.type == "cuda" and chosen.index is None and torch.cuda.is_available():
            chosen = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
        torch.ones(1, device=chosen).add(1).item()  # this fails on a GPU that the build of torch has no code for
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).partition("\n")[0]
        if device:
            raise InputError(f"Cannot use the device {device}: {cause}") from None
        _warn_of_cpu(cause)
        return torch.device("cpu")
    return chosen


@functools.cache
def _warn_of_cpu(cause: str) -> None:
    logger.warning(f"Using the CPU, because torch cannot use the GPU: {cause}")


def choose_dtype(name: str | None, device: "torch.device") -> "torch.dtype":
    import torch

    if name is None:
        name = "bf16" if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    if name not in ("fp32", "bf16"):
        raise InputError(f"dtype must be fp32 or bf16, not {name!r}.")
    return torch.float32 if name == "fp32" else torch.bfloat16

"""The choice between PyTorch and ONNX Runtime, and the cache of exports. None of this needs torch."""

import logging
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from ..core.errors import InputError
from ..devices import finds_gpu
from ..files import atomically
from ..hub.cache import hold, trim

logger = logging.getLogger(__name__)

BACKENDS = ("auto", "torch", "onnx")
SMALL_MODEL = 8 << 20  # bytes of weights: up to here int8 gains nothing, and "auto" stays exact


def check_backend(backend: str) -> None:
    if backend not in BACKENDS:
        raise InputError(f"backend must be one of {', '.join(BACKENDS)}, not {backend!r}.")


def wants_onnx(backend: str, device: object, dtype: str | None) -> bool:
    """With "auto", ONNX Runtime runs on a CPU unless a precision is named."""
    check_backend(backend)
    is_cpu = str(device).partition(":")[0] == "cpu"
    if backend == "onnx" and (dtype is not None or not (device is None or is_cpu)):
        raise InputError("The ONNX back end runs on the CPU in int8: leave out --device and --dtype.")
    if backend == "auto":
        return dtype is None and (is_cpu or (device is None and not finds_gpu()))
    return backend == "onnx"


def warn_of_fallback(part: str, error: Exception) -> None:
    cause = (str(error).strip() or type(error).__name__).splitlines()[0]
    logger.warning(f"The {part} runs in PyTorch, which is slower, because its export to ONNX failed: {cause}")


def is_made(path: Path) -> bool:
    """A crash can leave an empty file."""
    return path.is_file() and path.stat().st_size > 0


def made_once(path: Path, write: Callable[[Path], object]) -> None:
    """Write a file of the cache unless it is there. Only writing takes a lock, so a warm cache may be read-only."""
    if not is_made(hold(path)):
        with FileLock(f"{path}.lock"):
            if not is_made(path):
                with atomically(path, sync=True) as scratch:
                    write(scratch)
        hold(path)
        trim()

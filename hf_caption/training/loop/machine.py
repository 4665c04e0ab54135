"""Set up the processes and the precision of a run, and its hold on the output folder."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs, PartialState
from accelerate.state import AcceleratorState
from filelock import FileLock, Timeout

from ...core.errors import InputError
from ...devices import choose_device
from ...inference.sessions import limit_torch_threads
from ..recipe import Recipe
from .checkpoint import Checkpoint

_PATIENCE = timedelta(hours=24)  # of the processes for one that computes features or parses captions alone


def _mixed_precision(precision: str, output: Path, device: torch.device) -> str:
    """Accelerate's name for it. "auto" follows `accelerate launch`, and else takes bf16 where the hardware has it."""
    if precision != "auto":
        return precision.replace("fp32", "no")
    launched = os.environ.get("ACCELERATE_MIXED_PRECISION")
    if launched == "no":  # this is the launcher's default too, so a run that has begun goes on as it was
        return Checkpoint.open(output / "training" / "checkpoint.safetensors").progress.settings.get("precision", "no")
    if launched is not None:
        return launched
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "no"
    return "bf16" if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else "no"


def compute_dtype(accelerator: Accelerator) -> torch.dtype:
    return {"bf16": torch.bfloat16, "fp16": torch.float16}.get(accelerator.mixed_precision, torch.float32)


@contextmanager
def make_accelerator(recipe: Recipe, output: Path, device: str | None = None) -> Iterator[Accelerator]:
    if recipe.tensorboard and find_spec("tensorboard") is None:
        raise ImportError("The recipe logs to TensorBoard, which is not installed. Run: pip install tensorboard")
    limit_torch_threads()
    where = choose_device(device)
    if device is not None:
        PartialState._reset_state()
        if where.type == "cuda":
            torch.cuda.set_device(where)
    AcceleratorState._reset_state()  # it is a singleton, which would hold an earlier run's precision
    accelerator = Accelerator(
        cpu=where.type == "cpu" and (device is not None or torch.accelerator.is_available()),  # else it takes MPS
        mixed_precision=_mixed_precision(recipe.precision, output, where),
        log_with="tensorboard" if recipe.tensorboard else None,
        project_dir=output / "training",
        kwargs_handlers=[
            # SCST leaves the bounding module unused, and the only buffers are constants.
            DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False),
            InitProcessGroupKwargs(timeout=_PATIENCE),
        ],
    )
    try:
        yield accelerator
    finally:
        for tracker in accelerator.trackers:
            tracker.finish()


@contextmanager
def claimed(output: Path, accelerator: Accelerator) -> Iterator[None]:
    """Hold the output folder, unless it has files that training would overwrite, or another run holds it."""
    if output.exists() and not (output / "training" / "lock").exists() and (output.is_file() or any(output.iterdir())):
        raise InputError(f"{output} is not empty and holds no run to resume: choose a new output folder.")
    accelerator.wait_for_everyone()
    with ExitStack() as stack:
        if accelerator.is_main_process:
            (output / "training").mkdir(parents=True, exist_ok=True)
            (output / "training" / "lock").touch()
            try:
                stack.enter_context(FileLock(output / "training" / "lock.held", timeout=0))
            except Timeout:
                raise InputError(
                    f"Another run is training in {output}: wait for it, or choose another folder."
                ) from None
        if not accelerator.trackers:
            accelerator.init_trackers("tensorboard")
        yield
    accelerator.wait_for_everyone()

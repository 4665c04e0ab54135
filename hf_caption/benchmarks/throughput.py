"""Time file to text on real photos, beside today's captioners.

Each system lives in a process of its own, so that it has its own peak memory, and the systems take turns.
"""

import statistics
import sys
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from importlib.util import find_spec
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from ..devices import choose_device, choose_dtype
from ..files import PathLike
from ..inference.captioner import Captioner
from ..inference.listing import list_images
from ..models.errors import InputError
from .peers import PEERS, TOKENS, Peer

PHOTOS = 16
BATCH_SIZES = (1, 16)


class _Ours:
    def __init__(self, name: str, backend: str, device: str | None) -> None:
        self.captioner = Captioner(name, backend=backend, device=device)
        self.model, self.processor = self.captioner._model, self.captioner._processor
        self.backbone = self.model.backbone

    def pixels(self, files: Sequence[str]) -> torch.Tensor:
        return self.processor(images=list(files), return_tensors="pt")["pixel_values"]

    def caption(self, files: Sequence[str], batch_size: int) -> None:
        self.captioner.batch_size = batch_size
        for rows in self.captioner.batches(files):
            if errors := [row["error"] for row in rows if "error" in row]:
                raise InputError(errors[0])


_system: Any = None  # a worker process's own


def _load(name: str, backend: str, device: str | None) -> None:
    global _system
    where = choose_device(device)
    _system = Peer(name, where, choose_dtype(None, where)) if name in PEERS else _Ours(name, backend, device)


def _now() -> float:
    if _system.model.device.type != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter()


def _peak_megabytes() -> float | None:
    """`ru_maxrss` would count the parent's memory too."""
    if sys.platform != "linux":
        return None
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


@torch.inference_mode()
def _measure(files: Sequence[str], batch_size: int) -> dict[str, Any]:
    """Milliseconds a photo. Decoding files is timed apart as well, since the whole may overlap it with the model."""
    marks: list[float] = []
    start = _now()
    _system.pixels(files)
    decode = _now() - start
    with (
        _system.backbone.register_forward_pre_hook(lambda *_: marks.append(_now())),
        _system.backbone.register_forward_hook(lambda *_: marks.append(_now())),
    ):
        generate, spent = _system.model.generate, []

        def timed(*args: Any, **kwargs: Any) -> Any:
            start, output = _now(), generate(*args, **kwargs)
            spent.append(_now() - start)
            return output

        _system.model.generate, start = timed, _now()
        _system.caption(files, batch_size)
        whole = _now() - start
        del _system.model.generate
    backbone = sum(marks[1::2]) - sum(marks[::2])
    seconds = {"ms": whole, "decode_ms": decode, "backbone_ms": backbone, "decoder_ms": sum(spent) - backbone}
    return {name: 1000 * value / len(files) for name, value in seconds.items()} | {"peak_mb": _peak_megabytes()}


def file_to_text(photos: PathLike, models: Mapping[str, str], repeats: int, device: str | None) -> dict[str, Any]:
    """`models` leads from each model's label to its folder or name."""
    files = list(islice(cycle(list_images([photos])), PHOTOS))
    backends = ["torch", "onnx"] if find_spec("onnxruntime") and choose_device(device).type == "cpu" else ["torch"]
    systems = {f"{name}, {backend}": (source, backend) for name, source in models.items() for backend in backends}
    for name, backend in systems.values():
        Captioner(name, backend=backend, device=device)  # what is done once, such as an export, counts for no system
    systems |= {name: (name, "torch") for name in PEERS}
    results: dict[str, Any] = {}
    with ExitStack() as stack:
        workers = {label: stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for label in systems}
        for label, worker in workers.items():
            worker.submit(_load, *systems[label], device).result()
        for size in BATCH_SIZES:
            rounds: dict[str, list[dict[str, Any]]] = {label: [] for label in systems}
            for worker in workers.values():
                worker.submit(_measure, files[: min(size, 2 * torch.get_num_threads())], size).result()  # a warm-up
            for _ in tqdm(range(repeats), desc=f"Batch {size}", unit="round", leave=False, disable=None):
                for label, worker in workers.items():
                    rounds[label].append(worker.submit(_measure, files, size).result())
            rows = {
                label: each[-1] | {key: statistics.median(row[key] for row in each) for key in each[0] if "ms" in key}
                for label, each in rounds.items()
            }
            results[f"batch {size}"] = {
                label: row | {"speedup": rows["BLIP-base"]["ms"] / row["ms"]} for label, row in rows.items()
            }
    return {"settings": {"photos": PHOTOS, "peer_tokens": TOKENS, "repeats": repeats}, "file_to_text": results}

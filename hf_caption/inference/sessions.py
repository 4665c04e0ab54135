"""Run ONNX graphs image by image, so that no image's result depends on the others in its batch.

An exported model uses this file too, so it needs only ONNX Runtime and NumPy.
"""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as failures

Result = TypeVar("Result")

_DAMAGED = (failures.InvalidProtobuf, failures.InvalidArgument, failures.InvalidGraph, failures.Fail)


def available_cores() -> int:
    """As many as torch uses, if it is loaded. Else OMP_NUM_THREADS, or all that this process may run on."""
    if torch := sys.modules.get("torch"):
        return torch.get_num_threads()
    if (limit := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(limit):
        return int(limit)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def is_worker_process() -> bool:
    """Whether a process pool started this process. `datasets` has a fork of `multiprocessing` for its pools."""
    pools = (sys.modules.get(name) for name in ("multiprocessing", "multiprocess"))
    return any(pool and pool.parent_process() for pool in pools)


def for_each_image(run: Callable[[np.ndarray, int], Result], images: Sequence[np.ndarray]) -> list[Result]:
    """`run(image, threads)` for each. An image a core wastes less than all cores on each, given enough images."""
    cores = available_cores()
    workers = min(len(images), cores)
    if workers <= 1:
        return [run(image, cores) for image in images]
    threads = 1 if 2 * workers >= cores else cores
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(run, images, [threads] * len(images)))


class Graph:
    """An ONNX file, which is loaded when it is first run."""

    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, threading.Lock()
        # A forked process has its parent's sessions without their threads. It must neither use nor close them.
        self._sessions: dict[tuple[int, int], Any] = {}

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Graph, (self.path,)

    def run(self, inputs: dict[str, np.ndarray], threads: int = 1) -> dict[str, np.ndarray]:
        with self._lock:
            if (key := (os.getpid(), threads)) not in self._sessions:
                self._sessions[key] = self._load(threads)
        session = self._sessions[key]
        names = [output.name for output in session.get_outputs()]
        return dict(zip(names, session.run(names, inputs), strict=True))

    def _load(self, threads: int) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        # Idle threads spin only within a run, and not at all where other workers want the cores.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.add_session_config_entry("session.intra_op.allow_spinning", "0" if is_worker_process() else "1")
        try:
            return onnxruntime.InferenceSession(self.path, options, ["CPUExecutionProvider"])
        except (*_DAMAGED, failures.NoSuchFile) as error:
            raise OSError(f"The graph {self.path} is damaged or missing: delete it, and export it again.") from error

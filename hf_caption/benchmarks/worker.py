"""The process in which one system captions files. It imports only what that system needs, so its memory is its own.

Its argument is a system as JSON. It answers each line `[files, batch size]` with a line of milliseconds a photo.
"""

import json
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from ..core.errors import InputError
from ..inference.captioner import Captioner
from ..inference.onnx_model import OnnxModel
from ..inference.sessions import available_cores


class Ours:
    def __init__(self, model: str, backend: str, device: str | None) -> None:
        self.captioner = Captioner(model, backend=backend, device=device)
        self.model: Any = self.captioner._model_for({})
        self.runs_images_at_once = isinstance(self.model, OnnxModel)
        self.backbone_call = (self.model.backbone, "run" if self.runs_images_at_once else "forward")
        self.model_call = (self.model, "describe")

    def read(self, files: Sequence[str]) -> object:
        return list(map(self.model.pixels, files))

    def caption(self, files: Sequence[str], batch_size: int) -> None:
        self.captioner.batch_size = batch_size
        if errors := [row["error"] for row in self.captioner(files) if "error" in row]:
            raise InputError(errors[0])


def load(name: str, backend: str | None, device: str | None) -> Any:
    """A peer has no back end."""
    if backend is not None:
        return Ours(name, backend, device)
    from ..devices import choose_device
    from .peers import PEERS

    return PEERS[name](choose_device(device))


def _now() -> float:
    if (torch := sys.modules.get("torch")) and torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return time.perf_counter()


@contextmanager
def _timing(owner: Any, method: str) -> Iterator[list[float]]:
    """The seconds of each call of a method."""
    call, seconds = getattr(owner, method), []

    def timed(*args: Any, **kwargs: Any) -> Any:
        start, result = _now(), call(*args, **kwargs)
        seconds.append(_now() - start)
        return result

    with patch.object(owner, method, timed):
        yield seconds


def measure(system: Any, files: Sequence[str], batch_size: int) -> dict[str, float]:
    """Milliseconds a photo. Decoding files is timed apart as well, since the whole may overlap it with the model."""
    start = _now()
    system.read(files)
    decode = _now() - start
    with _timing(*system.backbone_call) as backbone, _timing(*system.model_call) as model:
        start = _now()
        system.caption(files, batch_size)
        whole = _now() - start
    at_once = min(batch_size, available_cores()) if getattr(system, "runs_images_at_once", False) else 1
    in_backbone = sum(backbone) / at_once
    seconds = {"ms": whole, "decode_ms": decode, "backbone_ms": in_backbone, "decoder_ms": sum(model) - in_backbone}
    return {name: 1000 * value / len(files) for name, value in seconds.items()}


if __name__ == "__main__":
    answers, sys.stdout = sys.stdout, sys.stderr  # whatever a library prints is no answer
    try:
        loaded = load(*json.loads(sys.argv[1]))
        for line in sys.stdin:
            print(json.dumps(measure(loaded, *json.loads(line))), file=answers, flush=True)
    except (InputError, OSError, ImportError) as error:
        print(json.dumps({"error": str(error)}), file=answers, flush=True)

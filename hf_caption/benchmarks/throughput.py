"""Time file to text on real photos, beside today's captioners.

Each system lives in a process of its own, so that it has its own peak memory, and the systems take turns.
"""

import json
import statistics
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..core.errors import InputError
from ..devices import choose_device
from ..files import PathLike
from ..inference.captioner import Captioner
from ..inference.inputs.listing import list_images
from .peers import PEERS, TOKENS

PHOTOS = 16
BATCH_SIZES = (1, 16)
BASELINE = "BLIP-base"
_FEW = 4  # photos for a warm-up, and for a peer at batch 1


def worker_command(name: str, backend: str | None, device: str | None = None) -> list[str]:
    """One of our models under a back end, or with None, a peer."""
    return [sys.executable, "-m", f"{__package__}.worker", json.dumps([name, backend, device])]


class Worker:
    """A process that answers as `worker.py` does."""

    def __init__(self, command: Sequence[str]) -> None:
        self.process: Any = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def measure(self, files: Sequence[str], batch_size: int) -> dict[str, Any]:
        with suppress(BrokenPipeError):  # its last answer says why
            print(json.dumps([files, batch_size]), file=self.process.stdin, flush=True)
        answer = json.loads(self.process.stdout.readline() or '{"error": "A timed process ended early."}')
        if "error" in answer:
            raise InputError(answer["error"])
        return answer | {"peak_mb": self._peak_megabytes()}

    def _peak_megabytes(self) -> float | None:
        """`ru_maxrss` would count the parent's memory too."""
        if sys.platform != "linux":
            return None
        return int(Path(f"/proc/{self.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024

    def close(self) -> None:
        self.process.kill()
        with suppress(BrokenPipeError):
            self.process.communicate()


def take_turns(
    commands: Mapping[str, Sequence[str]], files: Sequence[str], batch_sizes: Sequence[int], repeats: int
) -> dict[str, dict[str, list[dict[str, Any]]]]:
    """For each batch size and each system, the measures of each round."""
    results: dict[str, dict[str, list[dict[str, Any]]]] = {}
    with ExitStack() as stack:
        workers = {label: stack.enter_context(closing(Worker(command))) for label, command in commands.items()}
        for size in batch_sizes:
            rounds = results[f"batch {size}"] = {label: [] for label in workers}
            for label, worker in workers.items():
                worker.measure(files[: min(size, _FEW) if label in PEERS else size], size)  # a warm-up
            for _ in tqdm(range(repeats), desc=f"Batch {size}", unit="round", leave=False, disable=None):
                for label, worker in workers.items():
                    rounds[label].append(worker.measure(files[:_FEW] if label in PEERS and size == 1 else files, size))
    return results


def summary(rounds: list[dict[str, Any]], baselines: Mapping[str, list[dict[str, Any]]]) -> dict[str, Any]:
    """Medians and ranges. Under the name of each baseline, the ratios of its time to this one's, round by round."""
    times = [row["ms"] for row in rounds]
    result = rounds[-1] | {key: statistics.median(row[key] for row in rounds) for key in rounds[0] if "ms" in key}
    result["ms_range"] = [min(times), max(times)]
    for name, baseline in baselines.items():
        ratios = [row["ms"] / ms for row, ms in zip(baseline, times, strict=True)]
        result |= {name: statistics.median(ratios), f"{name}_range": [min(ratios), max(ratios)]}
    return result


def first_photos(folder: PathLike, count: int = PHOTOS) -> list[str]:
    """A folder of fewer gives them again."""
    return list(islice(cycle(list_images([folder])), count))


def file_to_text(
    photos: PathLike,
    models: Mapping[str, str],
    repeats: int,
    device: str | None,
    peers: Sequence[str] = (),
    batch_size: int | None = None,
) -> dict[str, Any]:
    """`models` leads from each model's label to its folder or name. BLIP-base always runs."""
    if unknown := [name for name in peers if name not in PEERS]:
        raise InputError(f"No peer is called {unknown[0]!r}. There are: {', '.join(PEERS)}.")
    files, on_cpu = first_photos(photos, max(PHOTOS, batch_size or 0)), choose_device(device).type == "cpu"
    commands = {}
    for label, source in models.items():
        for backend in ("torch", "onnx") if on_cpu else ("torch",):
            Captioner(source, backend=backend, device=device)  # what is done once, such as an export, counts for none
            commands[f"{label}, {backend}"] = worker_command(source, backend, device)
    usual = ("BLIP-base int8", "ViT-GPT2") if on_cpu else ("ViT-GPT2",)
    commands |= {name: worker_command(name, None, device) for name in (BASELINE, *(peers or usual))}
    results = {
        batch: {label: summary(each, {"speedup": rounds[BASELINE]}) for label, each in rounds.items()}
        for batch, rounds in take_turns(commands, files, [batch_size] if batch_size else BATCH_SIZES, repeats).items()
    }
    return {"settings": {"photos": len(files), "peer_tokens": TOKENS, "repeats": repeats}, "file_to_text": results}

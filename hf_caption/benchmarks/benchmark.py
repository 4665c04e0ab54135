"""The benchmarks' front door."""

import json
import platform
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from ..core.errors import InputError
from ..core.options import check_count
from ..devices import choose_device
from ..files import PathLike, write_text
from ..hub.bundled import bundled_names, default_model
from .latency import time_decoders
from .throughput import file_to_text


def _hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    name = next((line.split(":")[1].strip() for line in lines if line.startswith("model name")), platform.machine())
    kind = torch.backends.cpu.get_cpu_capability() if device.type == "cpu" else device.type
    return f"{name} ({kind}), {torch.get_num_threads()} threads"


def _about(device: torch.device) -> dict[str, Any]:
    libraries = ("torch", "transformers", "onnxruntime")
    return {"hardware": _hardware(device), "versions": {name: version(name) for name in libraries}}


def write_cpu_report(path: Path, results: dict[str, Any]) -> None:
    """A script's results, rounded, with the machine that they were measured on."""
    text = json.dumps(_about(torch.device("cpu")) | results)
    write_text(path, json.dumps(json.loads(text, parse_float=lambda each: round(float(each), 2)), indent=1) + "\n")


def bench(
    *,
    photos: PathLike | None = None,
    models: Sequence[str] = (),
    peers: Sequence[str] = (),
    repeats: int | None = None,
    batch_size: int | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """Time the decoders at the paper's size, or with `photos`, file to text beside today's captioners.

    Args:
        photos: A folder, whose first 16 photos are captioned in batches of 1 and of 16.
        models: What to time on the photos; the bundled BoFiCap models unless given.
        peers: What to time beside stock BLIP-base: "BLIP-base int8" and "ViT-GPT2" unless given.
            "SmolVLM-256M" is downloaded.
        repeats: Timed rounds, of which the median is taken: 50 for the decoders, and 3 for photos.
        batch_size: For the decoders, 1 unless given. For photos, the only size to time.
    """
    check_count("repeats", repeats)
    check_count("batch_size", batch_size)
    where = choose_device(device)
    about = _about(where)
    if photos is None:
        if models or peers:
            raise InputError("Models are timed on photos: name a folder of them with --photos.")
        return about | time_decoders(repeats or 50, batch_size or 1, where)
    # A folder in the working directory must not stand in for the bundled model of its name.
    sources = {name: name for name in models} or {
        name: default_model(name) for name in bundled_names() if name.startswith("boficap")
    }
    return about | file_to_text(photos, sources, repeats or 3, device, peers, batch_size)

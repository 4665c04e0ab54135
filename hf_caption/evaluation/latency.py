"""Time the decoders at the paper's size, side by side in one run.

Weights are random, since time does not depend on them. Every decoder is made to write the same number of words.
"""

import platform
import statistics
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from tqdm import tqdm

from ..devices import choose_device
from ..models.boxes import END, TYPES
from ..models.configuration import BoFiCapConfig, CaptionTransformerConfig
from ..models.modeling_boficap import BoFiCapModel
from ..models.modeling_transformer import CaptionTransformerModel
from ..models.options import check_count

REGIONS = 36
BOXES = (("NP", 3), ("VP", 2), ("NP", 2), ("CP", 1), ("NP", 3))
WORDS = sum(length for _, length in BOXES)
BASELINES = ("transformer beam 3, no cache", "transformer beam 3", "transformer greedy")


def _steer(head: nn.Linear, choices: list[int]) -> None:
    """Make a head's successive calls favour these outputs. All of its work is still done, and timed."""
    nudges = cycle(1e4 * torch.eye(head.out_features, device=head.weight.device)[choices])

    def nudge(_: nn.Module, __: Any, logits: Tensor) -> Tensor:
        return logits + next(nudges)

    head.register_forward_hook(nudge)


def _runs(batch_size: int, device: torch.device, **sizes: Any) -> dict[str, Callable[[], Any]]:
    boficap = BoFiCapModel(BoFiCapConfig(**sizes)).eval().to(device)  # type: ignore[arg-type]
    teacher = CaptionTransformerModel(CaptionTransformerConfig(**sizes)).eval().to(device)  # type: ignore[arg-type]
    _steer(boficap.bounding.type_head, [*(TYPES.index(kind) for kind, _ in BOXES), END])
    _steer(boficap.bounding.length_head, [TYPES.index(kind) * boficap.config.max_words + n - 1 for kind, n in BOXES])
    features = torch.randn(batch_size, REGIONS, boficap.config.feature_size, device=device)
    encode = partial(boficap.encode, image_features=features)
    with torch.inference_mode():
        memory = encode()
    runs: dict[str, Callable[[], Any]] = {"feature encoder": encode}
    searches = ({"num_beams": 3, "use_cache": False}, {"num_beams": 3}, {})
    for name, search in zip(BASELINES, searches, strict=True):
        runs[name] = partial(
            teacher.decode, memory, teacher.check_arguments(min_new_tokens=WORDS, max_new_tokens=WORDS, **search)
        )
    for mode in ("sa", "na"):
        runs[f"boficap {mode}"] = partial(boficap.decode, memory, boficap.check_arguments(mode=mode))
    return runs


def _hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    info = Path("/proc/cpuinfo")
    names = (
        [line.split(":")[1].strip() for line in info.read_text().splitlines() if line.startswith("model name")]
        if info.exists()
        else []
    )
    return f"{names[0] if names else platform.machine()} ({device.type}), {torch.get_num_threads()} threads"


def bench(*, repeats: int = 50, batch_size: int = 1, device: str | None = None) -> dict[str, Any]:
    """Each decoder's median milliseconds a batch, and its speed as a multiple of each baseline's.

    The decoders take turns, so that a machine whose speed drifts treats them alike.
    """
    check_count("repeats", repeats)
    check_count("batch_size", batch_size)
    where = choose_device(device)
    runs = _runs(batch_size, where)
    times: dict[str, list[float]] = {name: [] for name in runs}
    warm_up = 3
    with torch.inference_mode():
        for _ in tqdm(range(warm_up + repeats), desc="Timing", unit="round", leave=False, disable=None):
            for name, run in runs.items():
                start = time.perf_counter()
                output = run()
                if where.type != "cpu":
                    torch.accelerator.synchronize(where)
                times[name].append(1000 * (time.perf_counter() - start))
                if name != "feature encoder" and output.sequences.count_nonzero() != batch_size * WORDS:
                    raise RuntimeError(f"{name} did not write {WORDS} words, so its time would not compare.")
    medians = {name: statistics.median(each[warm_up:]) for name, each in times.items()}
    encoder = medians.pop("feature encoder")
    return {
        "hardware": _hardware(where),
        "versions": {"torch": torch.__version__, "transformers": transformers.__version__},
        "settings": {"batch_size": batch_size, "regions": REGIONS, "words": WORDS, "repeats": repeats},
        "feature_encoder_ms": encoder,
        "decoders": {
            name: {"ms": ms, "speedup": {baseline: medians[baseline] / ms for baseline in BASELINES}}
            for name, ms in medians.items()
        },
    }

"""Time the decoders at the paper's size, side by side in one run.

Weights are random, since time does not depend on them. Every decoder is made to write the same number of words.
"""

import statistics
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import tqdm
from transformers import AutoModel

from ..core.tokens import BOX_TYPES, END, UNK
from ..models.base.autoregressive import AutoregressiveModel
from ..models.parts.configuration import BoFiCapConfig, CaptionLSTMConfig, CaptionTransformerConfig, VisconConfig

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


def _models(device: torch.device, **sizes: Any) -> dict[str, Any]:
    base: dict[str, Any] = {"attention": None, "decoder_layers": 1}
    configs = {
        "boficap": BoFiCapConfig(**sizes),
        "transformer": CaptionTransformerConfig(**sizes),
        "viscon-base": VisconConfig(**sizes | base),
        "viscon-att": VisconConfig(**sizes),
        "lstm": CaptionLSTMConfig(**sizes),
    }
    return {name: AutoModel.from_config(config).eval().to(device) for name, config in configs.items()}


def _runs(models: dict[str, Any], batch_size: int) -> dict[str, Callable[[], Any]]:
    boficap, teacher, device = models["boficap"], models["transformer"], models["boficap"].device
    _steer(boficap.bounding.type_head, [*(BOX_TYPES.index(kind) for kind, _ in BOXES), END])
    _steer(
        boficap.bounding.length_head, [BOX_TYPES.index(kind) * boficap.config.max_words + n - 1 for kind, n in BOXES]
    )
    features = torch.randn(batch_size, REGIONS, boficap.config.feature_size, device=device)
    encode = partial(boficap.encode, image_features=features)
    with torch.inference_mode():
        memory = encode()
    runs: dict[str, Callable[[], Any]] = {"feature encoder": encode}
    searches: tuple[dict[str, Any], ...] = ({"num_beams": 3, "use_cache": False}, {"num_beams": 3}, {})
    for name, search in zip(BASELINES, searches, strict=True):
        runs[name] = partial(
            teacher.decode, memory, teacher.check_arguments(min_new_tokens=WORDS, max_new_tokens=WORDS, **search)
        )
    for mode in ("sa", "na"):
        runs[f"boficap {mode}"] = partial(boficap.decode, memory, boficap.check_arguments(mode=mode))
    for name in ("viscon-base", "viscon-att", "lstm"):
        options = models[name].check_arguments(min_new_tokens=WORDS, max_new_tokens=WORDS, num_beams=3)
        runs[f"{name} beam 3"] = partial(models[name].decode, memory, options)
    return runs


def _median_milliseconds(runs: dict[Any, Callable[[], Any]], repeats: int, device: torch.device) -> dict[Any, float]:
    """The runs take turns, so that a machine whose speed drifts treats them alike."""
    times: dict[Any, list[float]] = {name: [] for name in runs}
    warm_up = min(3, 1 + repeats // 10)
    for _ in tqdm(range(warm_up + repeats), desc="Timing", unit="round", leave=False, disable=None):
        for name, run in runs.items():
            start = time.perf_counter()
            run()
            if device.type != "cpu":
                torch.accelerator.synchronize(device)
            times[name].append(1000 * (time.perf_counter() - start))
    return {name: statistics.median(each[warm_up:]) for name, each in times.items()}


def _steps(model: AutoregressiveModel, repeats: int) -> dict[str, float]:
    """A training step on 10 images of 5 captions, and a cached decoding step early and late in a caption."""
    config, device = model.config, model.device
    features = torch.randn(10, REGIONS, config.feature_size, device=device)
    labels = torch.randint(UNK + 1, config.vocab_size, (50, config.max_words), device=device)
    with torch.inference_mode():
        memory = model.encode(image_features=features[:1])
        caches: list[Any] = []

        def step(position: int) -> None:
            caches[:] = [model.start(memory)] if position == 0 else caches
            model.words.logits(model.states(labels[:1, position, None], caches[0], position))

        by_position = _median_milliseconds({at: partial(step, at) for at in range(config.max_words)}, repeats, device)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)

    def train() -> None:
        model.train()(image_features=features, labels=labels[:, : WORDS + 1], output_logits=False).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    words = list(by_position.values())
    return (
        _median_milliseconds({"training_ms": train}, 1 + repeats // 10, device)
        | {
            "first_words_ms": statistics.mean(words[2:6]),  # the very first steps also fetch the weights
            "last_words_ms": statistics.mean(words[-4:]),
        }
    )


def time_decoders(repeats: int, batch_size: int, device: torch.device) -> dict[str, Any]:
    """Each decoder's median milliseconds a batch, and its speed as a multiple of each baseline's."""
    models = _models(device)
    runs = _runs(models, batch_size)
    with torch.inference_mode():
        for name, run in runs.items():
            if name != "feature encoder" and run().sequences.count_nonzero() != batch_size * WORDS:
                raise RuntimeError(f"{name} did not write {WORDS} words, so its time would not compare.")
        medians = _median_milliseconds(runs, repeats, device)
    encoder = medians.pop("feature encoder")
    return {
        "settings": {"batch_size": batch_size, "regions": REGIONS, "words": WORDS, "repeats": repeats},
        "feature_encoder_ms": encoder,
        "decoders": {
            name: {"ms": ms, "speedup": {baseline: medians[baseline] / ms for baseline in BASELINES}}
            for name, ms in medians.items()
        },
        "steps": {name: _steps(model, repeats) for name, model in models.items() if name != "boficap"},
    }

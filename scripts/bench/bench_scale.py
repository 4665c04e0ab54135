"""Time all that a GPU would wait for, on made-up data of COCO's size and of a tenth of it, with peak memory.

That is reading the data set, loading each stage's batches, and the SCST reward. No model runs.
"""

import argparse
import io
import json
import multiprocessing
import os
import random
import resource
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from PIL import Image

from hf_caption import CaptionProcessor
from hf_caption.benchmarks.benchmark import write_cpu_report
from hf_caption.core.tokens import EOS, UNK
from hf_caption.data import load_captions
from hf_caption.data.regions import RegionFiles
from hf_caption.data.splits import cache_split
from hf_caption.data.vocabulary import build_vocabulary, make_tokenizer
from hf_caption.hub.bundled import BUNDLES
from hf_caption.models.integration.processing import split_words
from hf_caption.training import CaptionCollator
from hf_caption.training.building import make_config, model_over
from hf_caption.training.examples import Example, PhotoView
from hf_caption.training.loop.batches import Batches
from hf_caption.training.loop.objectives import CrossEntropy, SelfCritical
from hf_caption.training.recipe import load_recipe

REGIONS = np.ones((36, 2048), dtype=np.float32)
DISTINCT_FILES = 4000  # the others are links to these, or COCO's features would take 36 GB
WORDS = 11
TIMED_CAPTIONS = 50_000
LOADERS = [("transformer-coco", "human"), ("boficap-coco", "distill"), ("boficap-coco", "scst")]
REWARDS = {"boficap-coco": 2, "boficap-open-coco": 3}  # with the rollouts that the model samples


def make_captions(count: int) -> Iterator[str]:
    """English words, and then made-up ones up to COCO's 9,487, drawn by Zipf's law."""
    vocabulary = json.loads((BUNDLES / "viscon" / "config.json").read_text(encoding="utf-8"))["vocabulary"]
    words = vocabulary[UNK + 1 :]
    words += [f"word{index}" for index in range(9487 - len(words))]
    chance, weights = random.Random(0), list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    return (" ".join(chance.choices(words, cum_weights=weights, k=WORDS)) for _ in range(count))


def make_data(folder: Path, images: int) -> None:
    for name in ("train", "features"):
        (folder / name).mkdir()
    Image.new("RGB", (8, 8)).save(photo := io.BytesIO(), "JPEG")
    for index in range(images):
        (folder / "train" / f"{index}.jpg").write_bytes(photo.getvalue())
        if index < DISTINCT_FILES:
            np.save(folder / "features" / f"{index}.npy", REGIONS)
        else:
            os.link(folder / "features" / f"{index % DISTINCT_FILES}.npy", folder / "features" / f"{index}.npy")
    notes = [{"image_id": index // 5, "caption": text} for index, text in enumerate(make_captions(5 * images))]
    listed = [{"id": index, "file_name": f"{index}.jpg"} for index in range(images)]
    (folder / "captions_train.json").write_text(json.dumps({"images": listed, "annotations": notes}))


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def rate(steps: Iterator[Any], captions_a_step: int) -> float:
    """Captions a second, after a first step that is not timed."""
    next(steps)
    start = time.perf_counter()
    count = sum(1 for _ in islice(steps, TIMED_CAPTIONS // captions_a_step))
    return count * captions_a_step / (time.perf_counter() - start)


def loader_rate(objective: CrossEntropy | SelfCritical, examples: Sequence[Example]) -> float:
    stage = objective.stage
    batches = Batches(stage, "seed", examples, objective.load, Accelerator(cpu=True))
    return rate(batches.starting_at(0), stage.batch_size * stage.captions_per_image)


def reward_rate(objective: SelfCritical, examples: Sequence[Example], rollouts: int) -> float:
    """It includes preparing the references. A sample is a reference with a third of its words drawn afresh."""
    stage, reward, vocabulary = objective.stage, objective.reward, objective.model.config.vocabulary or []
    ids, chance = {word: index for index, word in enumerate(vocabulary)}, random.Random(0)
    per_image = rollouts * stage.captions_per_image

    def sample(example: Example) -> list[int]:
        pairs = zip(chance.choice(example.captions), chance.choice(examples).captions[0], strict=False)
        words = [ids.get(other if chance.random() < 1 / 3 else own, UNK) for own, other in pairs]
        return [*words, *[EOS] * WORDS][: WORDS + 1]

    count = 1 + TIMED_CAPTIONS // (stage.batch_size * per_image)
    batches = [chance.sample(examples, stage.batch_size) for _ in range(count)]
    samples = [torch.tensor([[sample(each) for _ in range(per_image)] for each in batch]) for batch in batches]
    steps = (reward(drawn, reward.targets(batch)) for drawn, batch in zip(samples, batches, strict=True))
    return rate(steps, stage.batch_size * per_image)


def prepare(folder: Path, lap: Callable[[str], None]) -> tuple[list[Example], list[str], CaptionCollator]:
    rows = load_captions(folder)["train"]
    split = cache_split(rows, RegionFiles(folder / "features"))
    lap("reading")
    tokenizer = make_tokenizer()
    examples = [
        Example(PhotoView(file), [tuple(split_words(tokenizer, text)) for text in texts])
        for file, texts in zip(split.features, split.captions, strict=True)
    ]
    vocabulary = build_vocabulary((words for example in examples for words in example.captions), min_count=5)
    collator = CaptionCollator(CaptionProcessor(make_tokenizer(vocabulary), max_words=16, box_level=-1), "chunks")
    collator.prepare(words for example in examples for words in example.captions)
    lap("preparing")
    return examples, vocabulary, collator


def measure(folder: Path) -> dict[str, Any]:
    seconds, start = {}, time.perf_counter()

    def lap(name: str) -> None:
        nonlocal start
        seconds[name] = time.perf_counter() - start
        start = time.perf_counter()

    examples, vocabulary, collator = prepare(folder, lap)
    settings = {"type": "boficap", "hidden_size": 8, "num_attention_heads": 1}
    model = model_over(None, make_config(settings, vocab_size=len(vocabulary), vocabulary=vocabulary))
    critics = {name: SelfCritical(model, load_recipe(name).stages["scst"], examples) for name in REWARDS}

    loaders = {}
    for recipe, name in LOADERS:
        objective = (
            critics[recipe] if name == "scst" else CrossEntropy(model, load_recipe(recipe).stages[name], collator)
        )
        loaders[f"{recipe} {name}"] = loader_rate(objective, examples)
    rewards = {name: reward_rate(critics[name], examples, rollouts) for name, rollouts in REWARDS.items()}
    return {"seconds": seconds, "peak_mb": peak_megabytes(), "loader": loaders, "reward": rewards}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", nargs="+", type=int, default=[12_300, 123_000])
    parser.add_argument("--output", type=Path, required=True)
    arguments, results = parser.parse_args(), {}
    for images in arguments.images:
        with tempfile.TemporaryDirectory() as folder:
            for work, extra in ((make_data, (images,)), (measure, ())):  # apart, so that each has its own peak
                with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
                    results[images] = pool.submit(work, Path(folder), *extra).result()  # type: ignore[arg-type]
    write_cpu_report(arguments.output, {"images": results})


if __name__ == "__main__":
    main()

"""Fine-tune the default model on 200 photos in which five subjects have new names, and see what it learned.

Half of the photos show those subjects, and each has one caption. The time includes computing their features.
"""

import argparse
import csv
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from datasets import Image

from hf_caption import default_model
from hf_caption.data import load_captions
from hf_caption.data.labels import read_labelled
from hf_caption.inference import caption
from hf_caption.metrics.fluency import repeats
from hf_caption.metrics.truth import holds
from scripts.studies.study import write_results

NEW_NAMES = {"giraffe": "zarafa", "pizza": "focaccina", "train": "railer", "cat": "mogwin", "bus": "omnicoach"}
EACH = 20  # photos of a subject to learn from, and as many to test on


def renamed(text: str) -> str:
    pattern = rf"\b({'|'.join(NEW_NAMES)})(e?s)?\b"
    return re.sub(pattern, lambda match: NEW_NAMES[match[1]] + "s" * bool(match[2]), text.lower())


def choose_photos(data: str) -> tuple[list[tuple[str, str]], list[tuple[str, str]]]:
    """Photos and captions to train on, and unseen photos with the new name of their subject."""
    rows = list(load_captions(data)["train"].cast_column("image", Image(decode=False)))
    random.Random(0).shuffle(rows)
    training, unseen = [], []
    for subject, name in NEW_NAMES.items():
        found = [row for row in rows if all(holds(text, [subject]) for text in row["captions"][:3])]
        training += found[:EACH]
        unseen += [(row["image"]["path"], name) for row in found[EACH : 2 * EACH]]
    training += [row for row in rows if not holds(" ".join(row["captions"]), NEW_NAMES)][: 200 - len(training)]
    return [(row["image"]["path"], renamed(row["captions"][0])) for row in training], unseen


def measure(arguments: argparse.Namespace, folder: Path) -> dict[str, Any]:
    training, unseen = choose_photos(arguments.data)
    with (folder / "captions.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("image", "caption"), *training])
    command = [sys.executable, "-m", "hf_caption", "train", "--from-model", arguments.model or default_model()]
    command += ["--data", str(folder / "captions.csv"), "--output", str(folder / "run")]
    start = time.perf_counter()
    subprocess.run(command, check=True, env=os.environ | {"HF_CAPTION_CACHE": str(folder / "cache")})
    seconds = time.perf_counter() - start

    others = read_labelled(arguments.labelled)[:150]
    paths = [path for path, _ in unseen] + [photo.image for photo in others]
    texts = [row["caption"] for row in caption(paths, model=folder / "run")]
    uses_name = [holds(text, [name]) for text, (_, name) in zip(texts, unseen, strict=False)]
    before = [row["caption"] for row in caption([photo.image for photo in others], model=arguments.model)]
    had_name = [holds(text, photo.names) for text, photo in zip(before, others, strict=True)]
    keeps_name = [holds(text, photo.names) for text, photo in zip(texts[len(unseen) :], others, strict=True)]
    return {
        "seconds": seconds,
        "unseen_photos": len(unseen),
        "new_name_rate": 100 * sum(uses_name) / len(unseen),
        "labelled_photos": len(others),
        "named_before": 100 * sum(had_name) / len(others),
        "named": 100 * sum(keeps_name) / len(others),
        "repeat_rate": 100 * sum(repeats(text.split()) for text in texts) / len(texts),
        "examples": texts[::10],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="COCO, or a sample of it")
    parser.add_argument("--labelled", required=True, help="a table of labelled photos, to see if the old names last")
    parser.add_argument("--model")
    parser.add_argument("--output", type=Path, required=True)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        write_results(options.output, measure(options, Path(scratch)))

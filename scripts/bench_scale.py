"""Time loading and one epoch's data path on made-up data of COCO's size and of a tenth of it, with peak memory."""

import argparse
import io
import json
import multiprocessing
import random
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image
from study import write_results

from hf_caption import CaptionProcessor
from hf_caption.data import load_captions
from hf_caption.data.features import batch_features
from hf_caption.data.regions import RegionFiles
from hf_caption.data.splits import cache_split
from hf_caption.data.vocabulary import build_vocabulary, make_tokenizer
from hf_caption.models.processing import split_words
from hf_caption.training import CaptionCollator
from hf_caption.training.examples import Example, PhotoView

FEATURES = np.zeros((16, 256), dtype=np.float32)


def make_data(folder: Path, images: int) -> None:
    chance, words = random.Random(0), ["a", "on", "the", "is"] * 1000 + [f"word{index}" for index in range(9000)]
    for name in ("train", "features"):
        (folder / name).mkdir()
    Image.new("RGB", (8, 8)).save(photo := io.BytesIO(), "JPEG")
    for index in range(images):
        (folder / "train" / f"{index}.jpg").write_bytes(photo.getvalue())
        np.save(folder / "features" / f"{index}.npy", FEATURES)
    notes = [{"image_id": index // 5, "caption": " ".join(chance.choices(words, k=11))} for index in range(5 * images)]
    listed = [{"id": index, "file_name": f"{index}.jpg"} for index in range(images)]
    (folder / "captions_train.json").write_text(json.dumps({"images": listed, "annotations": notes}))


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(folder: Path) -> dict[str, float]:
    result, start = {"peak_mb_at_start": peak_megabytes()}, time.perf_counter()

    def lap(name: str) -> None:
        nonlocal start
        result[f"{name}_seconds"], result[f"peak_mb_after_{name}"] = time.perf_counter() - start, peak_megabytes()
        start = time.perf_counter()

    rows = load_captions(folder)["train"]
    lap("loading")
    split, tokenizer = cache_split(rows, RegionFiles(folder / "features")), make_tokenizer()
    examples = [
        Example(PhotoView(file), [tuple(split_words(tokenizer, text)) for text in texts])
        for file, texts in zip(split.features, split.captions, strict=True)
    ]
    vocabulary = build_vocabulary((words for example in examples for words in example.captions), min_count=5)
    collator = CaptionCollator(CaptionProcessor(make_tokenizer(vocabulary), max_words=16, box_level=-1), "chunks")
    collator.prepare(words for example in examples for words in example.captions)
    lap("preparing")
    random.Random(0).shuffle(examples)
    for first in range(0, len(examples), 32):
        batch = examples[first : first + 32]
        batch_features([example.view.load() for example in batch])
        collator.text_batch([words for example in batch for words in example.captions])
    lap("epoch")
    return result | {"features_on_disk_mb": len(examples) * FEATURES.nbytes / 2**20}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, required=True)
    output, results = parser.parse_args().output, {}
    for images in (12_300, 123_000):
        with tempfile.TemporaryDirectory() as folder:
            for work, extra in ((make_data, (images,)), (measure, ())):  # apart, so that each has its own peak
                with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
                    results[images] = pool.submit(work, Path(folder), *extra).result()  # type: ignore[arg-type]
    write_results(output, results)


if __name__ == "__main__":
    main()

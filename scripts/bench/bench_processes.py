"""Time a `Captioner` in `datasets.map`, in one process and in two. Starting the processes is timed too."""

import argparse
import time
from pathlib import Path
from typing import Any

import datasets

from hf_caption import Captioner
from hf_caption.benchmarks.benchmark import write_cpu_report
from hf_caption.benchmarks.throughput import first_photos, summary


def add_captions(batch: dict[str, Any], captioner: Captioner) -> dict[str, list[str]]:
    return {"caption": [row["caption"] for row in captioner(batch["image"])]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", help="a folder of full-size photos")
    parser.add_argument("--model")
    parser.add_argument("--count", type=int, default=256, help="the photos in a round")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--output", type=Path, required=True)
    arguments = parser.parse_args()
    datasets.disable_progress_bars()
    files, captioner = first_photos(arguments.photos, arguments.count), Captioner(arguments.model)
    dataset = datasets.Dataset.from_dict({"image": files}).cast_column("image", datasets.Image())
    captioner(files[: captioner.batch_size])

    rounds: dict[int, list[dict[str, float]]] = {1: [], 2: []}
    captions = set()
    for _ in range(arguments.repeats):
        for processes, times in rounds.items():
            workers = processes if processes > 1 else None  # with 1, datasets would start a process too
            start = time.perf_counter()
            done = dataset.map(
                add_captions, batched=True, batch_size=32, num_proc=workers, fn_kwargs={"captioner": captioner}
            )
            times.append({"ms": 1000 * (time.perf_counter() - start) / len(files)})
            captions.add(tuple(done["caption"]))
    results = {f"processes: {count}": summary(times, {"against_one": rounds[1]}) for count, times in rounds.items()}
    write_cpu_report(arguments.output, results | {"photos": len(files), "same_captions": len(captions) == 1})


if __name__ == "__main__":
    main()

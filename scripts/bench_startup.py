"""Time a fresh process to its first caption, beside one that only loads the backbone through transformers."""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path

from study import write_results

BACKBONE = "from transformers import SiglipVisionModel as M; M.from_pretrained('google/siglip-base-patch16-224')"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo")
    parser.add_argument("--output", type=Path, required=True)
    arguments = parser.parse_args()
    caption = ["-m", "hf_caption", "caption", arguments.photo]
    commands = {"backbone alone": ["-c", BACKBONE], "torch": caption, "onnx": [*caption, "--backend", "onnx"]}
    times: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(4):  # the first round fills the caches
        for name, command in commands.items():
            start = time.perf_counter()
            subprocess.run([sys.executable, *command], check=True, capture_output=True)
            times[name].append(time.perf_counter() - start)
    medians = {name: statistics.median(each[1:]) for name, each in times.items()}
    write_results(
        arguments.output, {n: {"seconds": s, "ratio": s / medians["backbone alone"]} for n, s in medians.items()}
    )


if __name__ == "__main__":
    main()

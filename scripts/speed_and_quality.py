"""Score each setting that `hf-caption bench --photos DIR --json` timed, and plot its speed against its CIDEr."""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure
from study import measure, write_results

from hf_caption.benchmarks.peers import PEERS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bench", type=Path, required=True)
    parser.add_argument("--data", nargs="+", required=True)
    parser.add_argument("--quality", type=Path, help="what quality.py wrote, to save scoring boficap in PyTorch again")
    parser.add_argument("--output", type=Path, required=True, help="a .json; the plot goes beside it")
    arguments = parser.parse_args()
    batches = json.loads(arguments.bench.read_text())["file_to_text"]
    scores = {}
    if arguments.quality:
        scores["boficap, torch"] = json.loads(arguments.quality.read_text())["systems"]["na"]["pooled"]
    for label in [label for label in batches["batch 1"] if label not in (*PEERS, *scores)]:
        model, backend = label.rsplit(", ", 1)
        scores[label] = measure(model, arguments.data, backend=backend).scores
    write_results(arguments.output, scores)

    figure = Figure((6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for label, row in scores.items():
        one, many = (rows[label]["speedup"] for rows in batches.values())
        (line,) = axes.plot([one, many], [row["cider"]] * 2, "o-", markevery=[0], label=label)
        axes.plot(many, row["cider"], "s", color=line.get_color(), markerfacecolor="white")
    axes.set(xlabel="Speed as a multiple of BLIP-base's (dot: batch 1; square: batch 16)", ylabel="Test CIDEr")
    axes.set_xlim(left=0)
    axes.legend()
    figure.savefig(arguments.output.with_suffix(".png"), dpi=110)


if __name__ == "__main__":
    main()

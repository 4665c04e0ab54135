"""Time our BLEU, ROUGE-L and CIDEr-D beside pycocoevalcap's, tokenizing included, in one process."""

import argparse
import json
import statistics
import sys
import time
from collections import defaultdict
from contextlib import redirect_stdout
from pathlib import Path

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from hf_caption.metrics import tokenizer
from hf_caption.metrics.scores import Statistics
from scripts.studies.study import write_results


def ours(predictions: list[str], references: list[list[str]]) -> float | None:
    tokenizer._split.cache_clear()  # each round starts cold
    return Statistics.of(predictions, references).scores()["cider"]


def theirs(predictions: list[str], references: list[list[str]]) -> float | None:
    truths, found = (
        PTBTokenizer().tokenize({index: [{"caption": text} for text in group] for index, group in enumerate(groups)})
        for groups in (references, [[text] for text in predictions])
    )
    with redirect_stdout(sys.stderr):
        return 100 * [metric.compute_score(truths, found)[0] for metric in (Bleu(4), Rouge(), Cider())][-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--predictions", "--references", "--output"):
        parser.add_argument(name, type=Path, required=True)
    arguments = parser.parse_args()
    rows, groups = json.loads(arguments.predictions.read_text()), defaultdict(list)
    for note in json.loads(arguments.references.read_text())["annotations"]:
        groups[note["image_id"]].append(note["caption"])
    corpus = [row["caption"] for row in rows], [groups[row["image_id"]] for row in rows]

    times, ciders = defaultdict(list), {}
    for _ in range(5):
        for name, scorer in (("hf-caption", ours), ("pycocoevalcap", theirs)):
            start = time.perf_counter()
            ciders[name] = scorer(*corpus)
            times[name].append(1000 * (time.perf_counter() - start))
    medians = {name: statistics.median(each) for name, each in times.items()}
    speedup = medians["pycocoevalcap"] / medians["hf-caption"]
    write_results(arguments.output, {"images": len(rows), "ms": medians, "speedup": speedup, "cider": ciders})


if __name__ == "__main__":
    main()

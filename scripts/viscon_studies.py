"""Run the VISCON paper's studies on your data. Run again, it resumes.

Each study trains its models, scores them on the test split, and writes a table and a plot with 95% intervals.
"""

import argparse
import hashlib
import json
import logging
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from study import cell, measure, write_results

from hf_caption.files import write_text
from hf_caption.training import train
from hf_caption.training.recipe import load_recipe, read_overrides

MODELS = {"base": "VISCON-Base", "att": "VISCON-Att", "lstm": "CNN+LSTM"}
COLUMNS = {f"bleu_{n}": f"BLEU-{n}" for n in range(1, 5)} | {"meteor": "METEOR", "rouge_l": "ROUGE-L", "cider": "CIDEr"}


class Study(NamedTuple):
    setting: str  # of the recipe, or "num_beams"
    models: tuple[str, ...]
    values: tuple[Any, ...]
    sample: tuple[Any, ...]


STUDIES = {
    "beam": Study("num_beams", ("base", "att"), (1, 3, 5), (1, 3, 5)),  # Tables 1 and 7
    "depth": Study("model.decoder_layers", ("base", "att"), (1, 2, 3, 4), (1, 2, 4)),  # Tables 2 and 3
    "transform": Study(  # Table 5
        "transform",
        ("base", "att"),
        (None, "horizontal", "vertical", "flip", "rotate", "perspective"),
        (None, "horizontal", "vertical"),
    ),
    "length": Study("model.max_words", ("base", "lstm"), (10, 15, 20, 25, 30, 35, 40), (10, 25, 40)),  # Table 6
}


def trained(model: str, changes: dict[str, Any], arguments: argparse.Namespace) -> Path:
    """Studies that ask for the same recipe share its run."""
    name = f"{'' if model == 'lstm' else 'viscon-'}{model}-{arguments.size}"
    overrides = read_overrides(arguments.set) | changes
    key = hashlib.sha256(json.dumps(load_recipe(name, overrides).model_dump(), sort_keys=True).encode())
    return train(name, arguments.data, arguments.output / f"{model}-{key.hexdigest()[:8]}", overrides=overrides)


def table(name: str, results: dict[str, dict[str, Any]]) -> str:
    lines = [f"| Model | {name.capitalize()} | {' | '.join(COLUMNS.values())} |", "|---" * (2 + len(COLUMNS)) + "|"]
    for model, rows in results.items():
        lines += [f"| {model} | {v} | {' | '.join(cell(row, key) for key in COLUMNS)} |" for v, row in rows.items()]
    return "\n".join(lines) + "\n"


def plot(name: str, results: dict[str, dict[str, Any]], path: Path) -> None:
    figure = Figure((5, 3.4), layout="constrained")
    axes = figure.subplots()
    for model, rows in results.items():
        (line,) = axes.plot(list(rows), [row["cider"] for row in rows.values()], "o-", label=model)
        low, high = zip(*(row["intervals"]["cider"] for row in rows.values()), strict=True)
        axes.fill_between(list(rows), low, high, color=line.get_color(), alpha=0.15)
    axes.set(xlabel=name, ylabel="CIDEr, with its 95% interval")
    axes.legend()
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", required=True)
    parser.add_argument("--studies", nargs="+", choices=STUDIES, default=list(STUDIES))
    parser.add_argument("--size", choices=("small", "flickr"), default="small", help="flickr is the paper's settings")
    parser.add_argument("--sample", action="store_true", help="three values of each setting")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="override the recipes")
    parser.add_argument("--meteor", action="store_true")
    parser.add_argument("--output", type=Path, required=True)
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("hf_caption").setLevel(logging.INFO)

    backend = read_overrides(arguments.set).get("backend", "torch")
    for name in arguments.studies:
        study = STUDIES[name]
        results: dict[str, dict[str, Any]] = {MODELS[model]: {} for model in study.models}
        for model in study.models:
            for value in study.sample if arguments.sample else study.values:
                changes = {study.setting: value}
                beams = changes.pop("num_beams", 3)
                folder = trained(model, changes, arguments)
                scores = measure(folder, arguments.data, arguments.meteor, backend, num_beams=beams)
                results[MODELS[model]][str(value or "none")] = scores
        write_results(arguments.output / f"{name}.json", {"size": arguments.size, "set": arguments.set} | results)
        write_text(arguments.output / f"{name}.md", table(name, results))
        plot(name, results, arguments.output / f"{name}.svg")


if __name__ == "__main__":
    main()

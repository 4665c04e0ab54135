"""Run the VISCON paper's studies on your data. Run again, it resumes.

Each study trains its models, scores them on the test split, and writes a table and a plot with 95% intervals.
Each row is also compared, image by image, with its model's control and with VISCON-Base at the same setting.
"""

import argparse
import hashlib
import json
import logging
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from hf_caption.files import write_text
from hf_caption.training import train
from hf_caption.training.recipe import load_recipe, read_overrides
from scripts.studies.study import Scored, measure, write_results
from scripts.studies.viscon_paper import ATT, BASE, LSTM, study_table

MODELS = {"base": BASE, "att": ATT, "lstm": LSTM}


class Study(NamedTuple):
    setting: str  # of the recipe, or "num_beams"
    models: tuple[str, ...]
    values: tuple[Any, ...]
    sample: tuple[Any, ...]
    control: Any


STUDIES = {
    "beam": Study("num_beams", ("base", "att", "lstm"), (1, 3, 5), (1, 3, 5), 3),  # Tables 1 and 7
    "depth": Study("model.decoder_layers", ("base", "att"), (1, 2, 3, 4), (1, 2, 4), 1),  # Tables 2 and 3
    "transform": Study(  # Table 5
        "transform",
        ("base", "att"),
        (None, "horizontal", "vertical", "flip", "rotate", "perspective"),
        (None, "horizontal", "vertical"),
        None,
    ),
    "length": Study("model.max_words", ("base", "lstm"), (10, 15, 20, 25, 30, 35, 40), (10, 25, 40), 25),  # Table 6
}


def run(model: str, changes: dict[str, Any], arguments: argparse.Namespace) -> Scored:
    """Train and score. Studies that ask for the same recipe share its training."""
    name = f"{'' if model == 'lstm' else 'viscon-'}{model}-{arguments.size}"
    overrides = read_overrides(arguments.set) | changes
    beams = overrides.pop("num_beams", 3)
    recipe = load_recipe(name, overrides)
    key = hashlib.sha256(json.dumps(recipe.model_dump(), sort_keys=True).encode())
    folder = train(name, arguments.data, arguments.output / f"{model}-{key.hexdigest()[:8]}", overrides=overrides)
    return measure(folder, arguments.data, arguments.meteor, recipe.backend, num_beams=beams)


def label(value: Any) -> str:
    return str(value or "none")


def run_study(study: Study, arguments: argparse.Namespace) -> dict[str, dict[str, Any]]:
    """Each model's rows, by the setting's value."""
    values = study.sample if arguments.sample else study.values
    runs = {(model, value): run(model, {study.setting: value}, arguments) for model in study.models for value in values}
    results: dict[str, dict[str, Any]] = {MODELS[model]: {} for model in study.models}
    for (model, value), own in runs.items():
        others = {"against_control": runs[model, study.control], "against_base": runs["base", value]}
        results[MODELS[model]][label(value)] = own.scores | {
            key: None if other is own else own.statistics.against(other.statistics)["cider"]
            for key, other in others.items()
        }
    return results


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

    for name in arguments.studies:
        results = run_study(STUDIES[name], arguments)
        write_results(arguments.output / f"{name}.json", {"size": arguments.size, "set": arguments.set} | results)
        write_text(arguments.output / f"{name}.md", study_table(name, results))
        plot(name, results, arguments.output / f"{name}.svg")


if __name__ == "__main__":
    main()

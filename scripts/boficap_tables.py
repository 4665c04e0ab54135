"""Produce Tables 1 to 3 of the BoFiCap paper from your data. Run again, it resumes.

It trains the teacher and seven variants, scores each on the test splits, and writes tables.json and tables.md.
"""

import argparse
import logging
from dataclasses import fields
from pathlib import Path
from typing import Any

from study import cell, load_held_out, milliseconds, score, write_results

from hf_caption import CaptionNAICConfig
from hf_caption.files import write_text
from hf_caption.hub.bundled import load_model
from hf_caption.inference.runtime import use_backend
from hf_caption.training import train
from hf_caption.training.recipe import load_recipe, read_overrides

VARIANTS: dict[str, dict[str, Any]] = {
    "full": {},
    "level-1": {"model.box_level": 1},
    "level-2": {"model.box_level": 2},
    "naic": {},
    "na-alone": {"model.fill_modes": ["na"]},
    "sa-alone": {"model.fill_modes": ["sa"]},
    "joint": {"model.imitation": False},
}
BASELINE = "teacher beam-3"

# A row is its label, its system ("variant way"), and the paper's BLEU-4, CIDEr and speed-up.
TABLES: dict[str, list[tuple[str, str, float, float, float | None]]] = {
    "Table 1: baselines": [
        ("AIC, greedy", "teacher beam-1", 38.9, 129.4, 1.73),
        ("AIC, beam 3", BASELINE, 39.3, 130.2, 1.0),
        ("BoFiCap NA", "full na", 38.2, 125.6, 9.22),
        ("BoFiCap SA, trained alone", "sa-alone sa", 38.9, 128.4, 3.69),
    ],
    "Table 2: box levels": [
        ("NA, level 1", "level-1 na", 36.8, 122.1, 13.83),
        ("NA, level 2", "level-2 na", 37.6, 123.8, 11.45),
        ("NA, level -1", "full na", 38.2, 125.6, 9.22),
        ("SA, level 1", "level-1 sa", 37.6, 123.3, 8.51),
        ("SA, level 2", "level-2 sa", 38.2, 124.9, 5.19),
        ("SA, level -1", "full sa", 38.5, 127.5, 3.69),
    ],
    "Table 3: ablations": [
        ("NAIC", "naic plain", 30.8, 108.5, None),
        ("NA +Bound", "na-alone na", 37.6, 122.3, None),
        ("NA +Bound +Joint", "joint na", 37.9, 124.7, None),
        ("NA +Bound +Joint +Imit", "full na", 38.2, 125.6, None),
        ("SA +Bound", "sa-alone sa", 38.9, 128.4, None),
        ("SA +Bound +Joint", "joint sa", 38.6, 127.2, None),
        ("SA +Bound +Joint +Imit", "full sa", 38.5, 127.5, None),
    ],
}
WAYS: dict[str, dict[str, Any]] = {"na": {"mode": "na"}, "sa": {"mode": "sa"}, "plain": {}}
WAYS |= {f"beam-{beams}": {"num_beams": beams, "use_cache": False} for beams in (1, 3)}  # as the paper times them


def markdown(results: dict[str, dict[str, Any]]) -> str:
    lines = []
    for title, rows in TABLES.items():
        lines += [
            f"### {title}",
            "",
            "| Model | BLEU-4 | METEOR | ROUGE-L | CIDEr | % repeats | Speed-up | Paper: BLEU-4, CIDEr, speed-up |",
        ]
        lines.append("|---" * 8 + "|")
        for label, system, bleu, cider, speed in rows:
            scores = results[system]
            cells = [cell(scores, name) for name in ("bleu_4", "meteor", "rouge_l", "cider")]
            cells += [f"{scores['repeat_rate']:.1f}", f"{results[BASELINE]['ms'] / scores['ms']:.1f}x"]
            lines.append(f"| {label} | {' | '.join(cells)} | {bleu}, {cider}{f', {speed}x' if speed else ''} |")
        lines.append("")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", required=True)
    parser.add_argument("--features", help="region features, for boficap-coco")
    parser.add_argument("--recipe", default="boficap-small")
    parser.add_argument("--teacher", help="a trained teacher, in place of the recipe's")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="override the recipe")
    parser.add_argument("--meteor", action="store_true")
    parser.add_argument("--output", type=Path, required=True)
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("hf_caption").setLevel(logging.INFO)

    overrides = read_overrides(arguments.set) | ({"teacher": arguments.teacher} if arguments.teacher else {})
    recipe, models = load_recipe(arguments.recipe, overrides), {}
    for name, changes in VARIANTS.items():
        if name == "naic":  # it has none of the settings for boxes
            known = {field.name for field in fields(CaptionNAICConfig)}
            changes = {"model": {k: v for k, v in recipe.model.items() if k in known} | {"type": "caption_naic"}}
        folder = train(
            arguments.recipe,
            arguments.data,
            arguments.output / name,
            overrides=overrides | changes,
            features=arguments.features,
        )
        models[name] = load_model(folder)
        if "teacher" not in models:  # the first run has trained it, unless it was given
            own = folder / "training" / "teacher"
            overrides["teacher"] = str(own) if own.exists() else recipe.teacher
            models["teacher"] = load_model(overrides["teacher"])

    use_backend(*models["teacher"], recipe.backend)  # the test features are of the kind that was trained on
    splits = list(load_held_out(arguments.data, "test", models["teacher"], arguments.features).values())
    names = dict.fromkeys(system for rows in TABLES.values() for _, system, *_ in rows)
    systems = {name: (models[name.split()[0]], WAYS[name.split()[1]]) for name in names}
    times = milliseconds(systems, [file for split in splits for file in split.features[: 100 // len(splits)]])
    results = {}
    for name, (captioner, way) in systems.items():
        scores = score(captioner, splits, arguments.meteor, **way | {"use_cache": True}).scores
        results[name] = scores | {"ms": times[name]}
    write_results(
        arguments.output / "tables.json", {"recipe": arguments.recipe, "set": arguments.set, "systems": results}
    )
    write_text(arguments.output / "tables.md", markdown(results))


if __name__ == "__main__":
    main()

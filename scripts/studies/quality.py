"""Measure a BoFiCap model beside its teacher: scores, the share of CIDEr that it keeps, and how well it obeys boxes."""

import argparse
from pathlib import Path
from typing import Any

from hf_caption.hub.bundled import load_model
from hf_caption.inference.runtime import use_backend
from hf_caption.metrics.scores import Statistics, interval
from hf_caption.syntax.parsers import load_parser
from hf_caption.training.building import ModelAndProcessor
from scripts.studies.steering import fitting_references, obedience
from scripts.studies.study import captions_of, load_held_out, pooled, summary, write_results


def compare(model: str, teacher_name: str, data: list[str], split_name: str, backend: str) -> dict[str, Any]:
    """Each model is scored on its own backbone's features."""
    student, teacher = load_model(model), load_model(teacher_name)
    systems: dict[str, tuple[ModelAndProcessor, dict[str, Any]]] = {
        "teacher, beam 3": (teacher, {"num_beams": 3}),
        "teacher, greedy": (teacher, {"num_beams": 1}),
        "na": (student, {"mode": "na"}),
        "sa": (student, {"mode": "sa"}),
    }
    splits = {}
    for each in (student, teacher):
        use_backend(*each, backend)
        splits[each[0]] = load_held_out(data, split_name, each)

    results: dict[str, Any] = {}
    statistics = {}
    for name, (captioner, way) in systems.items():
        own = splits[captioner[0]]
        parts = {key: Statistics.of(captions_of(captioner, split, **way), split.captions) for key, split in own.items()}
        statistics[name] = whole = pooled(list(parts.values()))
        baseline = statistics["teacher, beam 3"]
        results[name] = {key: summary(part) for key, part in parts.items()} | {"pooled": summary(whole)}
        results[name]["cider_kept"] = {
            "percent": 100 * whole.cider.mean() / baseline.cider.mean(),
            "interval": interval(100 * whole.resampled()["cider"] / baseline.resampled()["cider"]),
        }
    results["sa"]["cider_over_na"] = statistics["sa"].against(statistics["na"])["cider"]
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", required=True)
    parser.add_argument("--split", default="test")
    parser.add_argument("--model", default="boficap")
    parser.add_argument("--teacher", default="transformer")
    parser.add_argument("--backend", default="torch")
    parser.add_argument("--output", type=Path, required=True)
    arguments = parser.parse_args()

    results = compare(arguments.model, arguments.teacher, arguments.data, arguments.split, arguments.backend)
    student, trees = load_model(arguments.model), load_parser("spacy")
    use_backend(*student, arguments.backend)
    splits = list(load_held_out(arguments.data, arguments.split, student).values())
    references = fitting_references(student, splits, trees)
    for mode in ("na", "sa"):
        results[mode]["given_boxes"] = obedience(student, references, trees, mode)
    write_results(arguments.output, {"split": arguments.split, "backend": arguments.backend, "systems": results})


if __name__ == "__main__":
    main()

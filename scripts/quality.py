"""Measure a BoFiCap model beside its teacher: scores, the share of CIDEr that it keeps, and how well it obeys boxes."""

import argparse
from itertools import compress
from pathlib import Path
from typing import Any

from study import captions_of, load_held_out, pooled, summary, write_results

from hf_caption.data.features import batch_features, load_features
from hf_caption.data.splits import CachedSplit
from hf_caption.hub.bundled import load_model
from hf_caption.inference.runtime import use_backend
from hf_caption.metrics.scores import Statistics, interval
from hf_caption.models.processing import split_words
from hf_caption.syntax.parsers import Parser, load_parser
from hf_caption.syntax.trees import boxes_text, cut_boxes
from hf_caption.training.building import ModelAndProcessor


def obedience(captioner: ModelAndProcessor, splits: list[CachedSplit], parser: Parser, mode: str) -> dict[str, Any]:
    """Fill the boxes of each image's first reference that fits, then parse what the model wrote.

    A box's type agrees if most of its words fall in boxes of that type in the new parse.
    It agrees exactly if the new parse has a box of that type over just those words.
    """
    (model, processor), config = captioner, captioner[0].config
    files, references = [], []
    for split in splits:
        for file, texts in zip(split.features, split.captions, strict=True):
            fitting = [
                words for text in texts if 0 < len(words := split_words(processor.tokenizer, text)) <= config.max_words
            ]
            files += [file] * bool(fitting)
            references += fitting[:1]

    def boxes_of(captions: list[list[str]]) -> list[list[tuple[str, int]]]:
        return [
            cut_boxes(tree, config.box_level, words)
            for tree, words in zip(parser.parse(captions), captions, strict=True)
        ]

    given, written = boxes_of(references), []
    fits = [len(boxes) <= config.max_boxes for boxes in given]
    files, references = list(compress(files, fits)), list(compress(references, fits))
    given = list(compress(given, fits))
    for start in range(0, len(files), 100):
        inputs = batch_features([load_features(file) for file in files[start : start + 100]])
        ids = model.generate(**inputs, mode=mode, boxes=[boxes_text(boxes) for boxes in given[start : start + 100]])
        written += [text.split() for text in processor.batch_decode(ids, skip_special_tokens=True)]

    by_type = exactly = 0
    for wanted, found in zip(given, boxes_of(written), strict=True):
        places = [(kind, length, offset) for kind, length in found for offset in range(length)]
        start = 0
        for kind, length in wanted:
            by_type += 2 * sum(place[0] == kind for place in places[start : start + length]) > length
            exactly += places[start] == (kind, length, 0)
            start += length
    total = sum(map(len, given))
    right_length = sum(len(ours) == len(theirs) for ours, theirs in zip(written, references, strict=True))
    return {
        "captions": len(written),
        "boxes": total,
        "exact_length_rate": 100 * right_length / len(written),
        "type_agreement": 100 * by_type / total,
        "exact_agreement": 100 * exactly / total,
    }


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
    for mode in ("na", "sa"):
        results[mode]["given_boxes"] = obedience(student, splits, trees, mode)
    write_results(arguments.output, {"split": arguments.split, "backend": arguments.backend, "systems": results})


if __name__ == "__main__":
    main()

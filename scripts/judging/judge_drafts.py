"""Have a model's drafts judged word by word, for `train --judged`.

`ask` writes sheets for the photos of a judged table. The judge answers `NUMBER: false words | false keywords`, where
`on#2` is the draft's second "on". `record` then writes those answers into the table.
"""

import argparse
import json
from pathlib import Path

from hf_caption.data.features import FeatureCache
from hf_caption.data.judged import FALSE, read_judged
from hf_caption.hub.bundled import load_model
from hf_caption.inference.runtime import use_backend
from hf_caption.training.materials import cached_photos
from hf_caption.training.truth.labels import drafts
from scripts.judging.judge_sheets import read_answers, write_sheets


def ask(table: Path, images: Path, sheets: Path, model_name: str) -> None:
    model, processor = load_model(model_name, "cpu")
    use_backend(model, processor, "onnx")
    photos, features = cached_photos(read_judged(table, images), FeatureCache(model, processor))
    rows = (row for _, decoded in drafts(model, features) for row in decoded.rows())
    asked, lexicon = [], model.encoder.lexicon
    for photo, row in zip(photos, rows, strict=True):
        keywords = dict.fromkeys(lexicon.keywords(row["keywords"], len(row["keywords"])))
        asked.append([str(photo.image.relative_to(images)), lexicon.text(row["sequences"]), list(keywords)])
    write_sheets([each.image for each in photos], [f"{text} | {', '.join(names)}" for _, text, names in asked], sheets)
    (sheets / "asked.json").write_text(json.dumps(asked), encoding="utf-8")


def record(table: Path, sheets: Path) -> None:
    answers, lines = read_answers(sheets), ["image\tcaption\tkeywords"]
    for number, (image, caption, keywords) in enumerate(json.loads((sheets / "asked.json").read_bytes())):
        if number not in answers:
            lines.append(f"{image}\t\t")
            continue
        false_words, false_keywords = answers[number]
        false_words, words = " ".join(false_words).split(), caption.split()
        marked = [
            FALSE
            * (
                f"{word}#{words[: at + 1].count(word)}" in false_words
                or (word in false_words and word not in words[:at])
            )
            + word
            for at, word in enumerate(words)
        ]
        names = [FALSE * (name in false_keywords) + name for name in keywords]
        lines.append(f"{image}\t{' '.join(marked)}\t{'|'.join(names)}")
    table.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["ask", "record"])
    parser.add_argument("table", type=Path)
    parser.add_argument("--sheets", type=Path, required=True)
    parser.add_argument("--images", type=Path, default=Path(), help="the folder that the table's paths start from")
    parser.add_argument("--model", default="boficap")
    arguments = parser.parse_args()
    if arguments.step == "ask":
        ask(arguments.table, arguments.images.absolute(), arguments.sheets, arguments.model)
    else:
        record(arguments.table, arguments.sheets)

"""Have captioners judged blind, beside each other, on the scale of docs/results.md.

`ask` takes each system's output of `hf-caption caption --details --keywords 5`, and writes sheets on which a photo's
different captions stand in a random order and with no names. The judge answers `NUMBER: labels | false keywords`, with
a label for each caption in turn. `score` writes the shares, and every label.
"""

import argparse
import json
import random
from pathlib import Path
from typing import Any

from scripts.judging.judge_sheets import read_answers, write_sheets

LABELS = ("good", "thin", "flawed", "wrong")


def ask(outputs: list[Path], sheets: Path) -> None:
    systems = {path.stem: list(map(json.loads, path.read_text(encoding="utf-8").splitlines())) for path in outputs}
    chance, asked, questions = random.Random(0), [], []
    for rows in zip(*systems.values(), strict=True):
        captions = sorted({row["caption"] for row in rows})
        chance.shuffle(captions)
        keywords = sorted({name for row in rows for name in row.get("keywords", ())})
        asked.append({"image": rows[0]["image"], "captions": captions, "rows": dict(zip(systems, rows, strict=True))})
        lines = [f"\n  {place}) {text}" for place, text in enumerate(captions, 1)]
        questions.append("".join(lines) + f"\n  keywords: {', '.join(keywords)}")
    write_sheets([Path(each["image"]) for each in asked], questions, sheets)
    sheets.with_suffix(".key.json").write_text(json.dumps(asked), encoding="utf-8")  # outside the judge's folder


def labelled_rows(sheets: Path) -> list[dict[str, Any]]:
    answers, found = read_answers(sheets), []
    for number, photo in enumerate(json.loads(sheets.with_suffix(".key.json").read_bytes())):
        labels, false_keywords = answers[number]
        label_of = dict(zip(photo["captions"], labels, strict=True))
        for system, row in photo["rows"].items():
            keywords = {name: name not in false_keywords for name in row.get("keywords", ())}
            facts = {"caption": row["caption"], "label": label_of[row["caption"]], "keywords": keywords}
            facts |= {"trust": round(row["trust"], 3), "review": row["review"]}
            found.append({"image": Path(photo["image"]).name, "system": system} | facts)
    return found


def percent(flags: list[bool]) -> float | None:
    return round(100 * sum(flags) / len(flags), 1) if flags else None


def shares(rows: list[dict[str, Any]]) -> dict[str, Any]:
    """The AUC is the chance that a true caption has more trust than a faulty one."""
    true, faulty = ([row for row in rows if (row["label"] in LABELS[:2]) == wanted] for wanted in (True, False))
    wins = [(one["trust"] > other["trust"]) + (one["trust"] == other["trust"]) / 2 for one in true for other in faulty]
    keywords = [is_true for row in rows for is_true in row["keywords"].values()]
    return {label: percent([row["label"] == label for row in rows]) for label in LABELS} | {
        "photos": len(rows),
        "words": round(sum(len(row["caption"].split()) for row in rows) / len(rows), 1),
        "review": percent([row["review"] for row in rows]),
        "true_of_unreviewed": percent([row["label"] in LABELS[:2] for row in rows if not row["review"]]),
        "mean_trust": round(sum(row["trust"] for row in rows) / len(rows), 2),
        "auc": round(sum(wins) / len(wins), 2) if wins else None,
        "true_keywords": percent(keywords),
        "keywords_a_photo": round(len(keywords) / len(rows), 1),
    }


def score(sheets: Path, output: Path) -> None:
    rows = labelled_rows(sheets)
    systems = dict.fromkeys(row["system"] for row in rows)
    results = {system: shares([row for row in rows if row["system"] == system]) for system in systems}
    output.write_text(json.dumps(results, indent=1) + "\n", encoding="utf-8")
    output.with_suffix(".labels.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["ask", "score"])
    parser.add_argument("outputs", nargs="*", type=Path, help="a .jsonl for each system, whose name is the system's")
    parser.add_argument("--sheets", type=Path, required=True)
    parser.add_argument("--output", type=Path)
    arguments = parser.parse_args()
    if arguments.step == "ask":
        ask(arguments.outputs, arguments.sheets)
    else:
        score(arguments.sheets, arguments.output)

"""The VISCON paper's tables and claims, beside ours, from the results of `viscon_studies.py`."""

from typing import Any

from scripts.docs.markdown_tables import cell, gain, markdown_table
from scripts.studies.claims import NO_EFFECT, Estimate, judge

BASE, ATT, LSTM = "VISCON-Base", "VISCON-Att", "CNN+LSTM"
SCORES = {"bleu_4": "BLEU-4", "meteor": "METEOR", "rouge_l": "ROUGE-L", "cider": "CIDEr"}

# The paper's BLEU-4 and CIDEr on Flickr8k, by study, model and value. Its tables of depth are not in our copy.
PAPER = {
    "beam": {
        BASE: {"1": "19.9, 46.8", "3": "20.4, 47.5", "5": "20.5, 47.7"},
        ATT: {"1": "20.3, 48.2", "3": "20.7, 48.8", "5": "20.8, 48.9"},
    },
    "transform": {
        BASE: {"none": "20.4, 47.5", "horizontal": "20.6, 47.9", "vertical": "19.4, 44.2"},
        ATT: {"none": "20.7, 48.8", "horizontal": "21.0, 48.1", "vertical": "19.4, 43.0"},
    },
    "length": {
        BASE: {"10": "20.5, 37.1", "25": "20.6, 47.6", "40": "17.0, 45.5"},
        LSTM: {"10": "12.5, 62.5", "25": "20.9, 54.2", "40": "21.2, 55.0"},
    },
}

Results = dict[str, Any]  # of one study: each model's rows, by the setting's value


def study_table(name: str, results: Results) -> str:
    found = [(model, value, row) for model in (BASE, ATT, LSTM) for value, row in results.get(model, {}).items()]
    control = next(value for _, value, row in found if row["against_control"] is None)
    scores = {key: label for key, label in SCORES.items() if found[0][2][key] is not None}
    gains = {"against_control": f"Gain on {name} {control}", "against_base": "Gain on Base"}
    head = ["Model", name.capitalize(), *scores.values(), *gains.values()]
    rows = [
        [model, value, *(cell(row, key) for key in scores), *(gain(row[key]) for key in gains)]
        for model, value, row in found
    ]
    if name in PAPER:
        head.append("Paper: BLEU-4, CIDEr")
        for row in rows:
            row.append(PAPER[name].get(row[0], {}).get(row[1], "-"))
    return markdown_table(head, rows)


def judge_claims(studies: dict[str, Results]) -> list[dict[str, Any]]:
    def score(model: str) -> Estimate:
        row = studies["beam"][model]["3"]
        return Estimate(row["cider"], row["intervals"]["cider"])

    def gained(study: str, model: str, value: str, other: str = "against_control") -> Estimate:
        paired = studies[study][model][value][other]
        return Estimate(paired["difference"], paired["interval"])

    claims = [
        judge("Base reaches its score", "CIDEr", "47.5", score(BASE), above=47.5),
        judge("Att reaches its score", "CIDEr", "48.8", score(ATT), above=48.8),
        judge("Attention helps", "Att less Base", "+1.3", gained("beam", ATT, "3", "against_base"), above=0),
        judge("The LSTM leads", "LSTM less Base", "+8 to +16", gained("beam", LSTM, "3", "against_base"), 8, 16),
        judge("Base is best with one layer", "2 layers less 1", "-", gained("depth", BASE, "2"), below=0),
        judge("Att is best with two", "2 layers less 1", "-", gained("depth", ATT, "2"), above=0),
        judge("Short captions cost Base", "Length 10 less 25", "-10.5", gained("length", BASE, "10"), below=0),
        judge("So do long ones", "Length 40 less 25", "-2.1", gained("length", BASE, "40"), below=0),
        judge("Long captions help the LSTM", "Length 40 less 25", "+0.8", gained("length", LSTM, "40"), above=0),
    ]
    # Each of these is made of both models: its measure, the paper's figures, its row, and its bounds.
    little = {"above": -NO_EFFECT, "below": NO_EFFECT}
    of_both: dict[str, tuple[str, tuple[str, str], tuple[str, str], dict[str, float]]] = {
        "A beam helps": ("Greedy less beam 3", ("-0.7", "-0.6"), ("beam", "1"), {"below": 0}),
        "A wider beam changes little for": ("Beam 5 less 3", ("+0.2", "+0.1"), ("beam", "5"), little),
        "A deep stack does not help": ("4 layers less 1", ("-", "-"), ("depth", "4"), {"below": NO_EFFECT}),
        "A horizontal flip helps": ("With less without", ("+0.4", "-0.7"), ("transform", "horizontal"), {"above": 0}),
        "A vertical flip hurts": ("With less without", ("-3.3", "-5.8"), ("transform", "vertical"), {"below": 0}),
    }
    for claim, (measure, figures, (study, value), bounds) in of_both.items():
        for model, paper in zip((BASE, ATT), figures, strict=True):
            name = model.removeprefix("VISCON-")
            claims.append(judge(f"{claim} {name}", measure, paper, gained(study, model, value), **bounds))
    return claims

"""The BoFiCap paper's tables and claims, beside ours. A system is named by its variant and its way of decoding."""

from typing import Any

import numpy as np

from scripts.docs.markdown_tables import cell, markdown_table
from scripts.studies.claims import NO_EFFECT, Estimate, claims_table, judge

BASELINE = "teacher beam-3"

# A row is its label, its system, and the paper's BLEU-4, CIDEr and speed-up.
TABLES: dict[str, list[tuple[str, str, str]]] = {
    "Table 1: baselines": [
        ("AIC, greedy", "teacher beam-1", "38.9, 129.4, 1.73x"),
        ("AIC, beam 3", BASELINE, "39.3, 130.2, 1.00x"),
        ("BoFiCap NA", "full na", "38.2, 125.6, 9.22x"),
        ("BoFiCap SA, trained alone", "sa-alone sa", "38.9, 128.4, 3.69x"),
    ],
    "Table 2: box levels": [
        ("NA, level 1", "level-1 na", "36.8, 122.1, 13.83x"),
        ("NA, level 2", "level-2 na", "37.6, 123.8, 11.45x"),
        ("NA, level -1", "full na", "38.2, 125.6, 9.22x"),
        ("SA, level 1", "level-1 sa", "37.6, 123.3, 8.51x"),
        ("SA, level 2", "level-2 sa", "38.2, 124.9, 5.19x"),
        ("SA, level -1", "full sa", "38.5, 127.5, 3.69x"),
    ],
    "Table 3: ablations": [
        ("NAIC", "naic plain", "30.8, 108.5"),
        ("NA +Bound", "na-alone na", "37.6, 122.3"),
        ("NA +Bound +Joint", "joint na", "37.9, 124.7"),
        ("NA +Bound +Joint +Imit", "full na", "38.2, 125.6"),
        ("SA +Bound", "sa-alone sa", "38.9, 128.4"),
        ("SA +Bound +Joint", "joint sa", "38.6, 127.2"),
        ("SA +Bound +Joint +Imit", "full sa", "38.5, 127.5"),
    ],
}

# A row is its label, and the systems of NA and of SA.
SA_AGAINST_NA = [
    ("The paper's: one decoder, copied inputs, imitation", "full na", "full sa"),
    ("Without imitation", "joint na", "joint sa"),
    ("Each mode trained alone", "na-alone na", "sa-alone sa"),
    ("Revealed inputs, as in the default model", "reveal na", "reveal sa"),
]

Samples = dict[str, dict[str, np.ndarray]]  # by system and measure, a column of `claims.bootstrap`


def judge_claims(samples: Samples) -> list[dict[str, Any]]:
    def gain(system: str, other: str, measure: str = "cider") -> Estimate:
        return Estimate.of(samples[system][measure] - samples[other][measure])

    def kept(system: str) -> Estimate:
        return Estimate.of(100 * samples[system]["cider"] / samples[BASELINE]["cider"].clip(min=1e-9))

    def speedup(system: str, other: str = BASELINE) -> Estimate:
        return Estimate.of(samples[other]["ms"] / samples[system]["ms"])

    share, times = "% of the AIC's CIDEr", "Speed-up on the AIC"
    level, speed = "CIDEr, level -1 less level 1", "Speed-up of level 1 on level -1"
    repeats = gain("full na", "naic plain", "repeat_rate")
    return [
        judge("NA keeps most of the AIC's quality", share, "96.5", kept("full na"), above=96.5),
        judge("So does SA, trained jointly", share, "97.9", kept("full sa"), above=97.9),
        judge("So does SA, trained alone", share, "98.6", kept("sa-alone sa"), above=98.6),
        judge("SA beats NA", "CIDEr, in one model", "+1.9", gain("full sa", "full na"), above=0),
        judge("Boxes beat NAIC", "CIDEr", "+13.8", gain("na-alone na", "naic plain"), above=0),
        judge("NA repeats less than NAIC", "% of captions", "-", repeats, below=0),
        judge("Joint training helps NA", "CIDEr", "+2.4", gain("joint na", "na-alone na"), above=0),
        judge("Imitation helps NA", "CIDEr", "+0.9", gain("full na", "joint na"), above=0),
        judge("Joint training costs SA", "CIDEr", "-1.2", gain("joint sa", "sa-alone sa"), below=0),
        judge("Imitation leaves SA as it is", "CIDEr", "+0.3", gain("full sa", "joint sa"), -NO_EFFECT, NO_EFFECT),
        judge("Finer boxes help NA", level, "+3.5", gain("full na", "level-1 na"), above=0),
        judge("Finer boxes help SA", level, "+4.2", gain("full sa", "level-1 sa"), above=0),
        judge("Coarser boxes speed up NA", speed, "1.50", speedup("level-1 na", "full na"), above=1),
        judge("Coarser boxes speed up SA", speed, "2.31", speedup("level-1 sa", "full sa"), above=1),
        judge("NA is faster than SA", "Speed-up", "2.50", speedup("full na", "full sa"), above=1),
        judge("NA is nine times as fast as the AIC", times, "9.22", speedup("full na"), above=9.22),
        judge("SA is over three times as fast", times, "3.69", speedup("sa-alone sa"), above=3.69),
        judge(
            "Boxes steer the caption",
            "ROUGE-L against one reference, gained by giving its boxes",
            "-",
            Estimate.of(samples["full na"]["steering"]),
            above=0,
        ),
    ]


def paper_tables(results: dict[str, Any]) -> str:
    systems, parts = results["systems"], []
    names = {"bleu_4": "BLEU-4", "meteor": "METEOR", "rouge_l": "ROUGE-L", "cider": "CIDEr"}
    names = {key: label for key, label in names.items() if systems[BASELINE][key] is not None}
    head = ["Model", *names.values(), "CIDEr by seed", "% repeats", "Speed-up", "Paper: BLEU-4, CIDEr, speed-up"]
    for title, listed in TABLES.items():
        rows = []
        for label, system, paper in listed:
            scores = systems[system]
            by_seed = ", ".join(f"{each:.1f}" for each in scores["cider_by_seed"])
            speedup = f"{systems[BASELINE]['ms'] / scores['ms']:.1f}x"
            cells = [cell(scores, key) for key in names]
            rows.append([label, *cells, by_seed, f"{scores['repeat_rate']:.1f}", speedup, paper])
        parts.append(f"### {title}\n\n{markdown_table(head, rows)}")
    return "\n".join(parts)


def sa_table(results: dict[str, Any]) -> str:
    columns = {
        "na_before_scst": "NA's CIDEr before SCST",
        "before_scst": "SA less NA",
        "na_after_scst": "NA's CIDEr after SCST",
        "after_scst": "SA less NA",
        "same_caption_rate": "% same caption",
    }
    rows = [[label, *(cell(row, name) for name in columns)] for label, row in results["sa_over_na"].items()]
    return markdown_table(["Training", *columns.values()], rows)


def report(results: dict[str, Any]) -> str:
    claims, sa = claims_table(results["claims"]), sa_table(results)
    return f"### Claims\n\n{claims}\n{paper_tables(results)}\n### SA against NA\n\n{sa}"

"""The flags and the output that the commands which score captions share."""

import json
from argparse import ArgumentParser
from typing import Any

from .shared import add_json_flag, is_main_process

_LABELS = {f"bleu_{n}": f"BLEU-{n}" for n in range(1, 5)}
_LABELS |= {"meteor": "METEOR", "rouge_l": "ROUGE-L", "cider": "CIDEr", "spice": "SPICE"}
_LABELS |= {"named": "% named", "named_kind": "% with its kind", "invented": "% that invent"}
_LABELS |= {"repeat_rate": "% with a repeat", "dangling_rate": "% cut short", "unique_rate": "% unique"}


def add_meteor_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--no-meteor", dest="meteor", action="store_false", help="skip METEOR, which starts Java")


def add_score_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--intervals", action="store_true", help="add 95%% bootstrap intervals")
    add_meteor_flag(parser)
    parser.add_argument("--spice", action="store_true", help="add SPICE, which downloads CoreNLP and needs Java")
    parser.add_argument("--objects", metavar="FILE", help="the words for each object, in CHAIR's format")
    add_json_flag(parser)


def print_scores(scores: dict[str, Any], as_json: bool) -> None:
    if not is_main_process():
        return
    if as_json:
        print(json.dumps(scores))
        return
    print(f"{'Images':<16}{scores['images']:>7,}")
    for name in filter(scores.__contains__, _LABELS):
        line = f"{_LABELS[name]:<16}" + ("unavailable" if scores[name] is None else f"{scores[name]:>7.2f}")
        if bounds := scores.get("intervals", {}).get(name):
            line += "  [{:.2f}, {:.2f}]".format(*bounds)
        if paired := scores.get("comparison", {}).get(name):
            line += "  {:+.2f} [{:+.2f}, {:+.2f}] over the other".format(paired["difference"], *paired["interval"])
        print(line)

"""Fetch a paper's data, train at full size, and score the test split. Run again, it resumes."""

import json
from argparse import ArgumentParser
from typing import Any

from .common.scores import add_meteor_flag, print_scores
from .common.shared import add_device_flag, add_features_flag, add_json_flag, add_set_flag, is_main_process


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("experiment", help="boficap (COCO), viscon (Flickr30k), or open (an open vocabulary, on COCO)")
    parser.add_argument("--output", required=True, metavar="DIR", help="ends with the models and their scores")
    parser.add_argument("--data", help="a local copy of the captions, with Karpathy's splits (default: the Hub's)")
    parser.add_argument("--images", metavar="DIR", help="a local copy of the photos")
    add_features_flag(parser)
    add_set_flag(parser)
    add_device_flag(parser)
    add_meteor_flag(parser)
    add_json_flag(parser)


def run(settings: list[str], as_json: bool, **arguments: Any) -> None:
    from ..training import reproduce
    from ..training.recipe import read_overrides

    results = reproduce(overrides=read_overrides(settings), **arguments)
    if not is_main_process():
        return
    if as_json:
        print(json.dumps(results))
        return
    for label, scores in results.items():
        paper = (
            " (the paper has BLEU-4 {bleu_4} and CIDEr {cider})".format(**scores["paper"]) if scores["paper"] else ""
        )
        print(f"\n{label}{paper}")
        print_scores(scores, as_json=False)

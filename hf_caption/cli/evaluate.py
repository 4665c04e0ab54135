"""Caption a split of a data set, and score it."""

from argparse import ArgumentParser
from typing import Any

from .shared import add_data_flags, add_features_flag, add_model_flags, add_score_flags, print_scores


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--data", required=True, help="a folder, a caption file or a Hub id")
    parser.add_argument("--split", default="test", help="train, validation or test (the default)")
    add_model_flags(parser)
    parser.add_argument("--batch-size", type=int, default=100)
    parser.add_argument("--output", metavar="F.json", help="write the predictions, in COCO's result format")
    parser.add_argument("--report", metavar="F.html", help="write a page of photos, captions, boxes and references")
    add_data_flags(parser)
    add_features_flag(parser)
    add_score_flags(parser)


def run(as_json: bool, **arguments: Any) -> None:
    from ..evaluation import evaluate

    print_scores(evaluate(**arguments), as_json)

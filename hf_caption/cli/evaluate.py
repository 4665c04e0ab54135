"""Caption a split of a data set, and score it."""

from argparse import SUPPRESS, ArgumentParser
from typing import Any

from .common.scores import add_score_flags, print_scores
from .common.shared import add_data_flags, add_device_flag, add_features_flag, add_model_flags


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--data", required=True, help="a folder, a caption file, a Hub id, or a table of labels")
    parser.add_argument("--split", default="test", help="train, validation or test (the default)")
    parser.add_argument("--limit", type=int, metavar="N", help="take only the split's first N images")
    add_model_flags(parser)
    parser.add_argument("--prompt", default=SUPPRESS, help="what to ask a captioner that is not one of ours")
    add_device_flag(parser)
    parser.add_argument("--batch-size", type=int, default=100)
    parser.add_argument("--output", metavar="F.json", help="write the predictions, in COCO's result format")
    parser.add_argument("--report", metavar="F.html", help="write a page of photos, captions, boxes and references")
    add_data_flags(parser)
    add_features_flag(parser)
    add_score_flags(parser)


def run(as_json: bool, **arguments: Any) -> None:
    from ..evaluation import evaluate

    print_scores(evaluate(**arguments), as_json)

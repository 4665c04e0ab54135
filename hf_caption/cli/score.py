"""Score a file of predictions against references."""

from argparse import ArgumentParser
from typing import Any

from .common.scores import add_score_flags, print_scores
from .common.shared import add_data_flags


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--predictions", required=True, help="a COCO result file, or the output of `caption`")
    parser.add_argument(
        "--references", required=True, help="a COCO annotation file, any data set, or a table of labels"
    )
    parser.add_argument("--split", help="the references' split (default: that of the predicted images)")
    parser.add_argument("--subset", action="store_true", help="allow references that have no prediction")
    parser.add_argument("--compare", metavar="PREDICTIONS", help="a second system, for a paired comparison")
    add_data_flags(parser, images=False)
    add_score_flags(parser)


def run(as_json: bool, **arguments: Any) -> None:
    from ..evaluation import score

    print_scores(score(**arguments), as_json)

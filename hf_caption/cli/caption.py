"""Caption files and folders."""

import sys
from argparse import ArgumentParser
from typing import Any

from .shared import add_model_flags


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="an image, or a folder to search")
    add_model_flags(parser)
    parser.add_argument(
        "--num-captions", dest="num_return_sequences", type=int, metavar="N", help="different captions an image"
    )
    parser.add_argument("--details", action="store_true", help="add each caption's confidence and boxes")
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    parser.add_argument("--output", metavar="F.jsonl", help="append the rows here, and skip images that have one")
    parser.add_argument("--overwrite", action="store_true", help="start the output afresh")


def run(**arguments: Any) -> int:
    from ..inference import caption
    from ..inference.journal import row_text

    failed = False
    for row in caption(**arguments):
        if arguments["output"] is None:
            print(row_text(row), flush=True)
        if "error" in row:
            print(f"hf-caption: error: {row['error']}", file=sys.stderr)
            failed = True
    return int(failed)

"""Caption files and folders."""

import sys
from argparse import ArgumentParser
from typing import Any

from .shared import add_model_flags


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="an image, a folder to search, or a glob")
    parser.add_argument("--file-list", metavar="FILE", help="further paths, one a line; - is standard input")
    add_model_flags(parser)
    parser.add_argument(
        "--num-captions", dest="num_return_sequences", type=int, metavar="N", help="different captions an image"
    )
    parser.add_argument("--details", action="store_true", help="add each caption's confidence and boxes")
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    parser.add_argument("--dtype", help="the backbone's precision, fp32 or bf16 (default: bf16 on a GPU that has it)")
    parser.add_argument("--output", metavar="FILE", help="append to a .jsonl or .csv, and skip the images in it")
    parser.add_argument("--sidecars", action="store_true", help="write a .txt beside each image that has none")
    parser.add_argument("--overwrite", action="store_true", help="start the output afresh, or replace the .txt files")


def run(**arguments: Any) -> int:
    from ..inference import caption
    from ..inference.outputs import row_text

    failed = False
    for row in caption(**arguments):
        if arguments["output"] is None and not arguments["sidecars"]:
            print(row_text(row) + "\n", end="", flush=True)  # one write, so that processes do not mix their lines
        if "error" in row:
            print(f"hf-caption: error: {row['error']}", file=sys.stderr)
            failed = True
    return int(failed)

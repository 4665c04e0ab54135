"""Check and correct the rows of an output, on a local page."""

from argparse import ArgumentParser
from typing import Any


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("output", metavar="OUTPUT", help="a .jsonl or .csv file that caption --output wrote")
    parser.add_argument("--port", type=int, default=0, help="default: any free one")


def run(**arguments: Any) -> None:
    from ..serving.review import review

    review(**arguments)

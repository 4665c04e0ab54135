"""Check and correct the rows of an output, on a local page."""

import signal
import sys
from argparse import ArgumentParser
from typing import Any


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("output", metavar="OUTPUT", help="a .jsonl or .csv file that caption --output wrote")
    parser.add_argument("--port", type=int, default=0, help="default: any free one")


def run(**arguments: Any) -> None:
    from ..serving.review import review

    previous = signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # uvicorn passes it on once it has finished
    try:
        review(**arguments)
    finally:
        signal.signal(signal.SIGTERM, previous)

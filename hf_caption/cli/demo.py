"""Try a model in a web page on this machine."""

from argparse import ArgumentParser
from typing import Any


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--model", help="a bundled name, a folder or a Hub id (default: boficap)")
    parser.add_argument("--port", type=int, help="default: the first free one from 7860")


def run(**arguments: Any) -> None:
    from ..inference import demo

    demo(**arguments)

"""Try a model in a web page on this machine."""

from argparse import ArgumentParser
from typing import Any

from .common.shared import add_device_flag


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--model", help="a bundled name, a folder or a Hub id (default: boficap)")
    parser.add_argument("--port", type=int, help="default: the first free one from 7860")
    add_device_flag(parser)


def run(**arguments: Any) -> None:
    from ..serving import demo

    demo(**arguments)

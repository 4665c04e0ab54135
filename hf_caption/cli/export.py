"""Write a model as a folder that needs only ONNX Runtime, NumPy and Pillow."""

from argparse import ArgumentParser
from typing import Any


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a bundled name, such as boficap, a folder or a Hub id")
    parser.add_argument("directory", metavar="DIR", help="a new or empty folder")
    parser.add_argument("--names", metavar="FILE", help="your own names of things to build in, one a line")


def run(**arguments: Any) -> None:
    from ..inference.exporting import export

    print(export(**arguments) / "caption.py")

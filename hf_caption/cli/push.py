"""Upload a model folder to the Hugging Face Hub."""

from argparse import ArgumentParser
from typing import Any


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a model folder")
    parser.add_argument("repo_id", metavar="REPO", help="such as your-name/my-captioner")
    parser.add_argument("--private", action="store_true", help="make a new repository private")


def run(**arguments: Any) -> None:
    from ..hub import push

    print(push(**arguments))

"""Find photos by a sentence, or by another photo."""

import sys
from argparse import ArgumentParser
from typing import Any

from ..files import writing
from .common.shared import add_device_flag


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s (SENTENCE | --like PHOTO) PATH... [options]"
    parser.add_argument("first", metavar="SENTENCE", help="what to look for, in quotes, in any language")
    # With nargs="*", argparse would refuse paths that follow a flag.
    paths = parser.add_argument("paths", nargs="+", metavar="PATH", help="an image, a folder, a glob or a .tar shard")
    paths.required, paths.default = False, []
    parser.add_argument("--like", metavar="PHOTO", help="look for photos like this one, and give no sentence")
    parser.add_argument("--top", type=int, default=10, metavar="N", help="give at most N photos (default: 10)")
    parser.add_argument("--nearest", action="store_true", help="give the nearest photos even if they do not fit")
    parser.add_argument("--model", help="a bundled name, a folder or a Hub id (default: boficap)")
    parser.add_argument("--backend", default="auto", help="onnx, torch, or auto for onnx on a CPU (default: auto)")
    parser.add_argument("--batch-size", type=int, default=8)
    add_device_flag(parser)


def run(first: str, paths: list[str], like: str | None, **arguments: Any) -> None:
    from ..inference.outputs.json_lines import row_text
    from ..library.searching import search

    query, paths = (first, paths) if like is None else (None, [first, *paths])
    rows = search(query, paths, like=like, **arguments)
    with writing("standard output"):
        for row in rows:
            print(row_text(row, sys.stdout.encoding))
    if not rows:
        print("No photo fits. Describe it in other words, or pass --nearest to see the nearest.", file=sys.stderr)

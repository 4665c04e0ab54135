"""Caption files and folders."""

import sys
from argparse import ArgumentParser
from contextlib import closing
from typing import Any

from ..files import writing
from .common.shared import add_captioner_flags


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="an image, a folder to search, a glob or a .tar shard")
    parser.add_argument("--file-list", metavar="FILE", help="further paths, one a line; - is standard input")
    add_captioner_flags(parser)

    rows = parser.add_argument_group("what a row holds")
    rows.add_argument(
        "--num-captions", dest="num_return_sequences", type=int, metavar="N", help="different captions an image"
    )
    rows.add_argument("--keywords", type=int, metavar="N", help="add at most N names, the surest first")
    rows.add_argument("--details", action="store_true", help="add confidence, boxes, phrases, trust, review and kind")
    rows.add_argument(
        "--read-text", action="store_const", const=True, help="add text, the writing in a picture, and quote its title"
    )
    rows.add_argument("--prefix", default="", metavar="TEXT", help="put this before each caption")
    rows.add_argument("--suffix", default="", metavar="TEXT", help="put this after each caption")
    rows.add_argument("--sentence", action="store_true", help="give each caption a capital and a full stop")

    outputs = parser.add_argument_group("where rows go, if not to standard output")
    outputs.add_argument("--output", metavar="FILE", help="append to a .jsonl or .csv, and skip the images in it")
    outputs.add_argument("--sidecars", action="store_true", help="write a .txt beside each image that has none")
    outputs.add_argument("--xmp", metavar="sidecar|embed", help="write the caption and keywords as photo metadata")
    outputs.add_argument("--imagefolder", action="store_true", help="write a metadata.jsonl in the folder given")
    outputs.add_argument("--overwrite", action="store_true", help="redo earlier captions, but for reviewed ones")
    outputs.add_argument("--mix", action="store_true", help="add to an output that another model or other flags began")


def run(**arguments: Any) -> int:
    from ..inference.bulk import caption
    from ..inference.outputs.json_lines import row_text

    prints_rows = not any(arguments[name] for name in ("output", "sidecars", "xmp", "imagefolder"))
    failed = False
    with closing(caption(**arguments)) as rows:
        for row in rows:
            if prints_rows:
                with writing("standard output"):  # one write, so that processes do not mix their lines
                    print(row_text(row, sys.stdout.encoding) + "\n", end="", flush=True)
            if "error" in row:
                print(f"hf-caption: error: {row['error']}", file=sys.stderr)
                failed = True
    return int(failed)

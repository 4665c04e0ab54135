"""Write an output's rows, as corrected, to photo metadata, .txt files or an image folder."""

import sys
from argparse import ArgumentParser
from typing import Any


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("output", metavar="OUTPUT", help="a .jsonl or .csv file that caption --output wrote")
    parser.add_argument("--xmp", metavar="sidecar|embed", help="write the caption and keywords as photo metadata")
    parser.add_argument("--sidecars", action="store_true", help="write a .txt beside each image")
    parser.add_argument(
        "--imagefolder",
        nargs="?",
        const=True,
        default=False,
        metavar="DIR",
        help="write a metadata.jsonl there (default: in the folder that holds the images)",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace your own .txt and metadata.jsonl texts too")
    parser.add_argument("--dry-run", action="store_true", help="only print what would change")


def run(**arguments: Any) -> int:
    from ..inference.outputs.json_lines import row_text
    from ..library.applying import apply

    rows = apply(**arguments)
    for row in rows:
        print(row_text(row, sys.stdout.encoding))
        if "error" in row:
            print(f"hf-caption: error: {row['error']}", file=sys.stderr)
    return int(any("error" in row for row in rows))

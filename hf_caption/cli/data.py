"""Show what a data set holds, and every repair."""

import json
from argparse import ArgumentParser
from typing import Any

from .common.shared import add_data_flags, add_json_flag


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("path_or_hub_id", metavar="PATH", help="a folder, a caption file or a Hub id")
    add_data_flags(parser)
    add_json_flag(parser)


def run(as_json: bool, **arguments: Any) -> None:
    from ..data.loading import describe_data, repair_lines

    found = describe_data(**arguments)
    if as_json:
        print(json.dumps(found))
        return
    for name, split in found["splits"].items():
        print(f"{name:<12}{split['images']:>9,} images{split['captions']:>11,} captions")
    for example in found["examples"]:
        print(f"  {example['image_id']}: {example['captions'][0]}")
    print("\n".join(repair_lines(found["repairs"])) or "No repairs.")

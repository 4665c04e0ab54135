"""The program of an exported model: `python caption.py PHOTO...` prints a row of JSON for each photo."""

import argparse
import functools
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..models.errors import InputError
from .batching import Row, as_many, caption_batches
from .onnx_model import OnnxModel

SETTINGS_FILE = "settings.json"


class ExportedCaptioner:
    """The model in an exported folder. Calling it yields a row for each path, URL, bytes, array or PIL image."""

    def __init__(self, folder: Path) -> None:
        try:
            self.model = OnnxModel(folder / SETTINGS_FILE)
        except ValueError:
            raise OSError(f"The file {folder / SETTINGS_FILE} is damaged: export the model again.") from None

    def __call__(self, images: Any, *, details: bool = False, batch_size: int = 8, **wording: Any) -> Iterator[Row]:
        """`wording` is any of `keywords`, `detail`, `without` and `neutral`."""
        model, wording = self.model, {name: value for name, value in wording.items() if value}
        if not model.serves(**wording):
            raise InputError(f"This model cannot honour {wording}: keywords must be 0 or more, and need names.")
        if batch_size < 1:
            raise InputError(f"batch_size must be 1 or more, not {batch_size}.")
        describe = functools.partial(model.describe, **wording)
        for rows in caption_batches(
            as_many(images), model.pixels, describe, batch_size=batch_size, details=details, readers=model.readers
        ):
            yield from rows


def main(folder: Path) -> int:
    """The exit status is 1 if an image could not be read."""
    parser = argparse.ArgumentParser(description="Print a row of JSON with the caption of each photo.")
    parser.add_argument("images", nargs="+", metavar="PHOTO")
    parser.add_argument("--details", action="store_true", help="add confidence, boxes, trust, review, kind and phrases")
    parser.add_argument("--keywords", type=int, default=0, metavar="N", help="add at most N names, the surest first")
    parser.add_argument("--detail", help="brief, normal or full")
    parser.add_argument("--neutral", action="store_true", help="make no guess at gender")
    parser.add_argument("--batch-size", type=int, default=8)
    arguments, failed = vars(parser.parse_args()), False
    try:
        for row in ExportedCaptioner(folder)(**arguments):
            print(json.dumps(row), flush=True)
            failed |= "error" in row
    except (InputError, OSError) as error:
        print(f"{parser.prog}: error: {error}", file=sys.stderr)
        return 1
    return int(failed)

"""The program of an exported model: `python caption.py PHOTO...` prints a row of JSON for each photo."""

import argparse
import functools
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from .batching import Row, as_many, caption_batches
from .onnx_model import SETTINGS_FILE, OnnxModel
from .own_title import title_finder


class ExportedCaptioner:
    """The model in an exported folder. Calling it yields a row for each path, URL, bytes, array or PIL image."""

    def __init__(self, folder: Path) -> None:
        try:
            self.model = OnnxModel(folder)
        except ValueError:
            raise OSError(f"The file {folder / SETTINGS_FILE} is damaged: export the model again.") from None

    def __call__(self, images: Any, *, details: bool = False, batch_size: int = 8, **options: Any) -> Iterator[Row]:
        """`options` are those of `hf_caption.Captioner`, such as `keywords`, `boxes`, `length` and `without`."""
        model, options = self.model, {name: value for name, value in options.items() if value is not None}
        if model.decoder_for(**options) is None:
            raise InputError(f"This export cannot honour {options}: use hf-caption with its torch extra.")
        if batch_size < 1:
            raise InputError(f"batch_size must be 1 or more, not {batch_size}.")
        describe = functools.partial(model.describe, **options)
        settings: dict[str, Any] = {"batch_size": batch_size, "details": details, "readers": model.readers}
        for rows in caption_batches(as_many(images), model.pixels, describe, title_finder(options), **settings):
            yield from rows


def main(folder: Path) -> int:
    """The exit status is 1 if an image could not be read."""
    parser = argparse.ArgumentParser(description="Print a row of JSON with the caption of each photo.")
    parser.add_argument("images", nargs="+", metavar="PHOTO")
    parser.add_argument("--details", action="store_true", help="add confidence, boxes, trust, review, kind and phrases")
    parser.add_argument("--keywords", type=int, default=0, metavar="N", help="add at most N names, the surest first")
    parser.add_argument("--detail", help="brief, normal or full")
    parser.add_argument("--neutral", action="store_true", help="make no guess at gender")
    parser.add_argument("--without", action="append", metavar="WORD", help="a word or name to leave out; repeat it")
    parser.add_argument("--mode", help="na or sa")
    parser.add_argument("--boxes", help="""such as 'NP:3 VP:2 NP:2' or 'NP:"a red bus" VP:2 NP:3'""")
    parser.add_argument("--length", type=int, help="the number of words")
    parser.add_argument("--num-captions", dest="num_return_sequences", type=int, metavar="N", help="add alternatives")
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

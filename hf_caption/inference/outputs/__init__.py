"""Where rows of captions go. Each format has a file, and a later run takes each output up again."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...files import PathLike
from ..inputs.listing import is_missing, is_url, managed_folder
from ..inputs.shards import shard_of
from .base import Output, Run
from .imagefolder import ImageFolder
from .reading import row_file
from .row_output import row_output
from .sidecars import Sidecars
from .xmp import Xmp


@dataclass(frozen=True)
class Destinations:
    """The outputs that a user asked for."""

    output: PathLike | None
    sidecars: bool
    xmp: str | None
    imagefolder: bool

    def check(self, given: list[Any], images: list[Any], overwrite: bool) -> None:
        """Refuse a mistake before a model is loaded. `given` are the user's paths, and `images` what they lead to."""
        beside_images = self.sidecars or self.xmp is not None
        if self.output is None and not beside_images and not self.imagefolder:
            return
        if not all(isinstance(image, str) for image in images):
            raise InputError("An image in memory has no name for an output to hold: keep the rows that are yielded.")
        if self.output is not None:
            row_file(self.output)
        if self.xmp not in (None, "sidecar", "embed"):
            raise InputError(f"xmp must be sidecar or embed, not {self.xmp!r}.")
        if beside_images and (stray := next(filter(_is_no_file, images), None)):
            raise InputError(f"Nothing can be written beside {stray}, which is no file of its own: use --output.")
        if (self.sidecars or self.imagefolder) and (
            managed := next(filter(None, map(managed_folder, {*map(os.path.dirname, images)})), None)
        ):
            raise InputError(f"Nothing is written in {managed}, which another program manages: use --output.")
        if self.imagefolder and not (len(given) == 1 and os.path.isdir(given[0])):
            raise InputError("--imagefolder takes one folder, and no other paths.")
        replaces = overwrite and self.output is not None and os.path.exists(self.output)
        if replaces and (missing := next(filter(is_missing, given), None)) is not None:
            raise InputError(f"There is no {missing}, so {self.output} was not replaced.")

    def make(self, given: list[Any], images: list[str], run: Run) -> list[Output]:
        """The file of rows comes last, so that a row there can say that another output failed."""
        outputs: list[Output] = []
        if self.imagefolder:
            outputs.append(ImageFolder(Path(given[0]), run, images))
        if self.sidecars:
            outputs.append(Sidecars(run, images))
        if self.xmp is not None:
            outputs.append(Xmp(self.xmp == "embed", run))
        if self.output is not None:
            outputs.append(row_output(self.output, run))
        return outputs


def _is_no_file(name: str) -> bool:
    """Whether this is a URL, or an image in a shard."""
    return is_url(name) or (not os.path.lexists(name) and shard_of(name) is not None)

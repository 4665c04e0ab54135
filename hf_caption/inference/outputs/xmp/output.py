"""The output: which photos are still to do, and which files their metadata goes into."""

import functools
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tqdm import tqdm

from ....core.pictures.image_sidecars import files_by_stem, sidecar_names
from ...batching import Row
from ...inputs.listing import managed_folder
from ..base import Output, Run, note_failure
from .exiftool import ExifTool, find_exiftool
from .jpeg import lacks_words
from .photo import Photo
from .rule import REVIEW_KEYWORD

logger = logging.getLogger(__name__)

_EMBEDDING_SUFFIXES = tuple(".jpg .jpeg .jfif .png .webp .gif .tif .tiff .avif .heic .heif".split())


class Xmp(Output):
    def __init__(self, embed: bool, run: Run) -> None:
        find_exiftool()
        self.embed, self.run = embed, run
        self._files_by_stem = functools.lru_cache(16)(files_by_stem)
        self._marked = self._linked = 0
        self.doubtful: set[str] = set()  # images to mark for review, though their rows hold no details

    @contextmanager
    def opened(self) -> Iterator[None]:
        with ExifTool.running() as self.tool:
            yield
        if self._linked:
            logger.warning(
                f"{self._linked:,} photos got sidecars, because writing in them would part their hard links."
            )
        if self._marked:
            logger.warning(f'{self._marked:,} photos need a look: search for the keyword "{REVIEW_KEYWORD}".')

    def _can_embed(self, name: str) -> bool:
        return self.embed and name.lower().endswith(_EMBEDDING_SUFFIXES)

    def _targets(self, name: str, sidecars: list[str]) -> list[str]:
        has_links = os.path.exists(name) and os.stat(name).st_nlink > 1
        return [name] if self._can_embed(name) and not has_links else sidecars

    def take_up(self, names: list[str]) -> tuple[list[str], list[Row]]:
        managed = {name: folder for name in names if (folder := self._managed_folder(name))}
        refused = [{"image": name, "error": _refusal(name, folder)} for name, folder in managed.items()]
        names = [name for name in names if name not in managed]
        if self.run.overwrite:
            return names, refused
        bar = tqdm(names, desc="Reading metadata", unit="image", delay=3, disable=bool(self.run.rank) or None)
        any_row = {"caption": "\0"} | ({"keywords": ["\0"]} if "keywords" in self.run.settings else {})
        return [name for name in bar if self.would_change(any_row | {"image": name})], refused

    def _managed_folder(self, name: str) -> str | None:
        """A sidecar goes beside a link, but embedding follows it."""
        return managed_folder(name if self._can_embed(name) else name + ".xmp")

    def would_change(self, row: Row) -> bool:
        name = row["image"]
        sidecars = sidecar_names(name, self._files_by_stem)
        targets = self._targets(name, sidecars)
        if not all(map(os.path.isfile, targets)) or lacks_words(targets[0], b"hf-caption", b"AltTextAccessibility"):
            return True
        try:
            photo = Photo(self.tool, name, sidecars)
        except ChildProcessError:
            raise
        except OSError:  # writing reports it
            return True
        return any(photo.would_change(row, target, self.run.overwrite) for target in targets)

    def write(self, rows: Sequence[Row]) -> None:
        for row in rows:
            if "caption" not in row:
                continue
            if folder := self._managed_folder(row["image"]):
                row["error"] = _refusal(row["image"], folder)
            else:
                self._write_row(row)

    def _write_row(self, row: Row) -> None:
        name = target = row["image"]
        sidecars = sidecar_names(name, self._files_by_stem)
        targets = self._targets(name, sidecars)
        try:
            photo = Photo(self.tool, name, sidecars)
            for target in sorted(targets, key=lambda path: not os.path.isfile(path)):
                photo.write({"review": name in self.doubtful} | row, target, self.run.overwrite)
        except ChildProcessError:
            raise
        except OSError as error:
            note_failure(row, target, error)
        else:
            self._marked += photo.is_marked
            self._linked += self._can_embed(name) and targets != [name]


def _refusal(name: str, folder: str) -> str:
    return f"Cannot write metadata for {name}, because another program manages {folder}: use --output."

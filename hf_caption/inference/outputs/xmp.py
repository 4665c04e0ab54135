"""The caption and keywords as XMP, in the photo or beside it. What the user wrote there is kept."""

import errno
import functools
import os
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from tqdm import tqdm

from ...files import atomically
from ...models.images import RAW_SUFFIXES
from ..captioner import Row
from ..listing import is_image_name
from .base import Output, Run, note_failure
from .exiftool import ExifTool, Tags, find_exiftool
from .xmp_tags import TAGS, changes, is_complete

_SIDECAR_ONLY = RAW_SUFFIXES | {".bmp"}
_MAX_NAME_BYTES = 255
_EMPTY_SIDECAR = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description rdf:about=""/></rdf:RDF></x:xmpmeta>\n'
)


def _suffix(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def _images_by_stem(folder: str) -> dict[str, list[str]]:
    images = defaultdict(list)
    with suppress(OSError):
        for name in filter(is_image_name, os.listdir(folder or ".")):
            images[os.path.splitext(name)[0]].append(name)
    return dict(images)


class Xmp(Output):
    def __init__(self, embed: bool, run: Run) -> None:
        find_exiftool()
        self.embed, self.run = embed, run
        self._images_by_stem = functools.lru_cache(16)(_images_by_stem)

    @contextmanager
    def opened(self) -> Iterator[None]:
        with ExifTool.running() as self.tool:
            yield

    def _sidecars(self, name: str) -> list[str]:
        """`a.jpg.xmp` and `a.xmp`. If images share the second, it is a RAW file's, as in Lightroom, or nobody's."""
        folder, file = os.path.split(name)
        stem = os.path.splitext(file)[0]
        others = [each for each in self._images_by_stem(folder).get(stem, ()) if each != file]
        if _suffix(file) in RAW_SUFFIXES:
            others = [each for each in others if _suffix(each) in RAW_SUFFIXES]
        bases = dict.fromkeys([file] if others else [file, stem])
        fitting = [base for base in bases if len(os.fsencode(base + ".xmp")) <= _MAX_NAME_BYTES] or [file]
        spellings = [[os.path.join(folder, base + ending) for ending in (".xmp", ".XMP")] for base in fitting]
        return [next(filter(os.path.isfile, paths), paths[0]) for paths in spellings]

    def _targets(self, name: str) -> list[str]:
        return [name] if self.embed and _suffix(name) not in _SIDECAR_ONLY else self._sidecars(name)

    def take_up(self, names: list[str]) -> tuple[list[str], list[Row]]:
        if self.run.overwrite:
            return names, []
        bar = tqdm(names, desc="Reading metadata", unit="image", delay=3, disable=bool(self.run.rank) or None)
        return [name for name in bar if not all(map(self._is_done, self._targets(name)))], []

    def _is_done(self, path: str) -> bool:
        return os.path.isfile(path) and is_complete(self.tool.read(path, TAGS), "keywords" in self.run.settings)

    def write(self, rows: Sequence[Row]) -> None:
        for row in rows:
            if "caption" in row:
                self._write_row(row)

    def _write_row(self, row: Row) -> None:
        name = row["image"]
        sidecars = [path for path in self._sidecars(name) if os.path.isfile(path)]
        found: dict[str, Tags] = {path: self.tool.read(path, TAGS) for path in [*sidecars, name]}
        targets = sorted(self._targets(name), key=lambda path: path not in found)
        for target in targets:
            try:
                if target in found or target == targets[0]:
                    needed = changes(row, found.get(target, {}), list(found.values()), self.run.overwrite)
                    self._change(target, needed)
                else:  # a new sidecar starts as its twin, or it would hide the user's ratings and edits from a program
                    with atomically(Path(target)) as scratch:
                        shutil.copyfile(targets[0], scratch)
            except ChildProcessError:
                raise
            except OSError as error:
                note_failure(row, target, error)
                return

    def _change(self, target: str, needed: list[tuple[str, str]]) -> None:
        """ExifTool works on a copy, which then takes the file's place in one step."""
        if not needed:
            return
        path = Path(os.path.realpath(target))
        exists = path.exists()
        if exists and not (path.is_file() and os.access(path, os.W_OK)):
            raise PermissionError(errno.EACCES, "it is read-only, or no ordinary file")
        with atomically(path, sync=exists) as scratch:
            if exists and path.stat().st_size:
                shutil.copyfile(path, scratch)
            else:
                scratch.write_text(_EMPTY_SIDECAR, encoding="utf-8")
            self.tool.write(str(scratch), needed)
            if exists:
                _copy_attributes(path, scratch)


def _copy_attributes(old: Path, new: Path) -> None:
    """All but the time of change, by which photo libraries notice new metadata."""
    with suppress(PermissionError, AttributeError):  # only the owner or root may, and Windows has no `chown`
        os.chown(new, old.stat().st_uid, old.stat().st_gid)
    shutil.copystat(old, new)
    os.utime(new)

"""The images that files, folders, globs and file lists name."""

import fnmatch
import functools
import glob
import logging
import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ...core.errors import InputError
from ...core.pictures.images import IMAGE_SUFFIXES
from ...files import (
    MANAGED,
    SPECIAL,
    UNREADABLE,
    PathLike,
    decode_text,
    is_litter,
    is_managed,
    is_special,
    is_unicode,
    walk,
)
from .shards import is_shard

logger = logging.getLogger(__name__)

PADDING = " \t\u00a0\u200b\ufeff"
QUOTES = "\"'\u201c\u201d"
_NOT_IMAGES = "files that are not images"


def is_url(path: str) -> bool:
    return path.startswith(("http://", "https://"))


def is_image_name(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in IMAGE_SUFFIXES


def managed_folder(path: str) -> str | None:
    """The managed folder that a file really lies in, if any. Nothing may be written there."""
    parts = os.path.realpath(path).split(os.sep)
    return next((os.sep.join(parts[: end + 1]) for end, name in enumerate(parts) if is_managed(name)), None)


class Locator:
    """Gives an image one address, whichever working folder and linked folders its name goes through."""

    def __init__(self, working_folder: PathLike = "") -> None:
        start = os.path.abspath(working_folder)
        self._real_folder = functools.lru_cache(4096)(
            lambda folder: os.path.join(os.path.realpath(os.path.join(start, folder)), "")
        )

    def __call__(self, name: str) -> str:
        if is_url(name) or "\0" in name:
            return name
        file = os.path.basename(name)
        return self._real_folder(name.removesuffix(file)) + file


def read_list(path: PathLike) -> list[str]:
    """A path a line; `-` is standard input. Spaces and quotes around a path are dropped, unless the file has them."""
    content = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    lines = [line.decode(errors="surrogateescape") for line in content.splitlines()]
    if not any(not is_unicode(line) and os.path.lexists(line) for line in lines):  # else they are the names' own bytes
        lines = decode_text(content, os.fspath(path)).split("\n")
    if any("\0" in line for line in lines):
        raise InputError(f"{path} is not a list of paths: write one path a line.")
    paths = []
    for line in lines:
        bare = line.strip(PADDING).strip(QUOTES)
        if bare:
            paths.append(line if bare != line and os.path.lexists(line) else bare)
    return paths


def list_images(paths: Sequence[PathLike]) -> list[str]:
    """Each named file, whatever its ending, and the images that each folder or glob holds, once."""
    search = _Search()
    names: dict[str, str] = {}
    for path in paths:
        for name in search.find(str(os.fspath(path))):
            names.setdefault(search.locate(name), name)
    for cause, skipped in search.skipped.items():
        level = logging.INFO if cause == _NOT_IMAGES else logging.WARNING
        logger.log(level, f"Skipped {len(skipped):,} {cause}, such as {next(iter(skipped.values()))}.")
    if not names:
        raise InputError(f"Found no images in {', '.join(map(str, paths[:3])) or 'the list'}.")
    return list(names.values())


def is_missing(path: PathLike) -> bool:
    """Whether this is no URL, file or folder, and no glob with a match."""
    return not is_url(os.fspath(path)) and next(_Search().matches(os.fspath(path)), None) is None


class _Search:
    def __init__(self) -> None:
        self.locate = Locator()
        self.skipped: dict[str, dict[str, str]] = defaultdict(dict)

    def skip(self, path: str, cause: str) -> None:
        self.skipped[cause].setdefault(self.locate(path), path)

    def find(self, path: str) -> Iterator[str]:
        pattern = path.removesuffix("**") if path.endswith("/**") else path  # a folder is searched whole anyway
        matches = [] if is_url(path) else sorted(self.matches(pattern))
        if not matches:
            yield path  # a URL, or a missing file, which gets its error when it is opened
        for match in matches:
            if os.path.isdir(match):
                yield from self._images(self._files_below(match))
            elif is_special(match):
                self.skip(match, SPECIAL)
            elif match == path or (is_shard(path) and is_shard(match)):
                yield match
            else:
                yield from self._images([match])

    def _files_below(self, top: str) -> Iterator[str]:
        """As `walk_files`, but a folder at a time, as there may be a million files."""
        for folder, names in walk(Path(top), self.skip):
            start, plain = str(Path(folder, "_"))[:-1], set()
            with suppress(OSError), os.scandir(folder) as entries:
                plain = {entry.name for entry in entries if entry.is_file(follow_symlinks=False)}
            for name in names:
                if name in plain or not is_special(start + name):
                    yield start + name
                else:
                    self.skip(start + name, SPECIAL)

    def _images(self, names: Iterable[str]) -> Iterator[str]:
        for name in names:
            if is_image_name(name):
                yield name
            else:
                self.skip(name, _NOT_IMAGES)

    def matches(self, pattern: str) -> Iterator[str]:
        """As `glob`, whose `**` would go round a loop of links, and which is silent on what it cannot read."""
        if os.path.lexists(pattern):
            yield pattern
        elif glob.escape(pattern) != pattern:
            parent, name = os.path.split(pattern)
            for folder in self.matches(parent) if parent else [""]:
                if os.path.isdir(folder or "."):
                    yield from self._matches_in(folder, name)

    def _matches_in(self, folder: str, pattern: str) -> Iterator[str]:
        if pattern == "**":
            for each, _ in walk(folder or ".", self.skip):
                yield each if folder else os.path.normpath(each)
        elif pattern in ("", ".", ".."):
            yield os.path.join(folder, pattern)
        else:
            try:
                with os.scandir(folder or ".") as entries:
                    names = [entry.name for entry in entries]
            except OSError:
                self.skip(folder, UNREADABLE)
                return
            for name in fnmatch.filter(names, pattern):
                if is_managed(name) and name != pattern:
                    self.skip(os.path.join(folder, name), MANAGED)
                elif pattern.startswith(".") or not is_litter(name):
                    yield name if folder == "." else os.path.join(folder, name)

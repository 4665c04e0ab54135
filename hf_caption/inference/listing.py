"""The images that files, folders, globs and file lists name."""

import glob
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..files import PathLike, walk_files
from ..models.errors import InputError
from ..models.images import IMAGE_SUFFIXES

logger = logging.getLogger(__name__)


def read_list(path: PathLike) -> list[str]:
    """A path a line; `-` is standard input."""
    content = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    if content.startswith((b"\xff\xfe", b"\xfe\xff")):  # as PowerShell writes
        content = content.decode("utf-16").encode()
    return [os.fsdecode(line) for line in content.removeprefix(b"\xef\xbb\xbf").splitlines() if line.strip()]


def _is_url(path: str) -> bool:
    return path.startswith(("http://", "https://"))


def _found(path: str) -> Iterator[str]:
    for match in [path] if os.path.isdir(path) else sorted(glob.iglob(path, recursive=True)):
        if os.path.isdir(match):
            yield from map(str, walk_files(Path(match)))
        elif "__MACOSX" not in Path(match).parts:
            yield match


def list_images(paths: Sequence[PathLike]) -> list[str]:
    """Each named file, whatever its ending, and the images that each folder or glob holds, once."""
    names: dict[str, str] = {}
    skipped = 0
    for path in (os.fspath(each) for each in paths):
        is_glob = not _is_url(path) and glob.escape(path) != path and not os.path.lexists(path)
        matched = False
        if is_glob or os.path.isdir(path):
            for name in _found(path):
                matched = True
                if os.path.splitext(name)[1].lower() in IMAGE_SUFFIXES:
                    names.setdefault(os.path.abspath(name), name)
                else:
                    skipped += 1
        if not (matched or os.path.isdir(path)):  # a glob that matches nothing gets a missing file's error
            names.setdefault(os.path.abspath(path), path)
    if skipped:
        logger.info(f"Skipped {skipped:,} files that are not images.")
    if not names:
        raise InputError(f"Found no images in {', '.join(map(str, paths[:3])) or 'the list'}.")
    return list(names.values())

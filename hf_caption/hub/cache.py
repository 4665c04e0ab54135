"""Keep the cache within its bound. What was used longest ago goes first, and never what a running job holds.

A job holds an entry by a shared lock on it. That needs no right to write, and it ends when the job does.
"""

import os
import shutil
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from ..core.errors import InputError
from ..files import cache_folder

if sys.platform != "win32":
    import fcntl

# The entries that count and may go. Whatever uses one of them must `hold` it.
_ENTRIES = ["models/*", "onnx/*", "features/*", "trees/*", "regions/*", "data/*/*", "images"]
_ENTRIES += ["towers/*", "text_towers/*", "distilled/*"]
_LEAST_BOUND = 10e9  # bytes
_WEEK = 7 * 24 * 3600  # where no lock can tell, an entry that was used as recently as this counts as held
_MOST_HELD = 100  # each takes an open file

_held: dict[tuple[int, int], int] = {}  # the open files by device and inode, the latest last
_guard = threading.Lock()


def hold(entry: Path) -> Path:
    """Mark a file or folder of the cache, if it exists, as used now and as needed until this process ends."""
    with suppress(OSError), _guard:
        status = entry.stat()
        key = status.st_dev, status.st_ino
        if key in _held:
            _held[key] = _held.pop(key)
            return entry
        if sys.platform != "win32":
            _held[key] = os.open(entry, os.O_RDONLY)
            fcntl.flock(_held[key], fcntl.LOCK_SH)
            if len(_held) > _MOST_HELD:
                os.close(_held.pop(next(iter(_held))))
        os.utime(entry)
    return entry


def trim() -> None:
    """Call this after adding to the cache. It looks at every file there."""
    root = cache_folder()
    entries = []
    for path in (path for pattern in _ENTRIES for path in root.glob(pattern) if path.suffix != ".lock"):
        with suppress(OSError):  # another process may be trimming too
            entries.append((path.stat().st_mtime, _size(path), path))
    excess = sum(size for _, size, _ in entries) - _bound(root)
    for used, size, path in sorted(entries):
        if excess <= 0:
            return
        is_unlocked = sys.platform == "win32" or path.suffix == ".partial"
        if not is_unlocked or used < time.time() - _WEEK:
            with suppress(OSError):  # it is held, or is another user's
                _remove(path)
                excess -= size


def _bound(root: Path) -> float:
    if not (setting := os.environ.get("HF_CAPTION_CACHE_GB")):
        return max(_LEAST_BOUND, shutil.disk_usage(root).total / 10)
    with suppress(ValueError):
        if float(setting) >= 0:
            return float(setting) * 1e9
    raise InputError(f"HF_CAPTION_CACHE_GB must be a number of gigabytes, such as 20, not {setting!r}.")


def _size(path: Path) -> int:
    files = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
    return sum(map(os.path.getsize, files)) if path.is_dir() else path.stat().st_size


def _remove(path: Path) -> None:
    if sys.platform == "win32":
        return _delete(path)
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        _delete(path)
    finally:
        os.close(descriptor)


def _delete(path: Path) -> None:
    if path.is_dir():
        for mark in path.glob("*complete"):  # first, so that a folder that is half deleted never passes for whole
            mark.unlink()
        shutil.rmtree(path)
    else:
        path.unlink()

"""Where caches live, how folders are walked, and how to write a file so that a crash never leaves half of it."""

import logging
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub.constants import HF_HOME

PathLike = str | os.PathLike[str]


def cache_folder(*parts: str) -> Path:
    """A folder under `HF_CAPTION_CACHE`, which is `hf_caption` in Hugging Face's cache unless set."""
    folder = Path(os.environ.get("HF_CAPTION_CACHE") or Path(HF_HOME, "hf_caption"), *parts).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def atomically(path: Path, *, sync: bool = False) -> Iterator[Path]:
    """Yield a scratch path, and move the file or folder made there to `path` if the block succeeds.

    With `sync`, a file reaches the disk before it replaces the old one, and so outlives a power cut.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield scratch
        if sync:
            with scratch.open("r+b") as file:
                os.fsync(file.fileno())
        os.replace(scratch, path)
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch, ignore_errors=True)
        else:
            scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomically(path, sync=True) as scratch:
        scratch.write_text(text, encoding="utf-8")


def walk_files(folder: Path) -> Iterator[Path]:
    """Every file below a folder, in a fixed order, less hidden files and the litter that macOS leaves in archives."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True, onerror=_warn_unreadable):
        if (real := os.path.realpath(parent)) in seen:  # a link back to a folder already walked
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def _warn_unreadable(error: OSError) -> None:
    logging.getLogger(__name__).warning(f"Skipping the folder {error.filename}: {error.strerror}.")

"""Where caches live, how text is read and folders are walked, and how to write so that a crash leaves no half file."""

import errno
import logging
import math
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from charset_normalizer import from_bytes
from huggingface_hub.constants import HF_HOME

from .models.errors import InputError

logger = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]

# The last three are never read. They are listed so that their files are not taken for Windows-1252.
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "cp1250", "cp1251", "cp932"]
_WIDE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]  # only these put zero bytes in text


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
    scratch = path.with_name(f".{path.name[:50]}.{uuid.uuid4().hex[:8]}.partial")  # a name has at most 255 bytes
    try:
        with writing(path):
            yield scratch
            if sync:
                with scratch.open("r+b") as file:
                    os.fsync(file.fileno())
            os.replace(scratch, path)
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch, ignore_errors=True)
        elif scratch.exists():
            scratch.unlink()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Put the file's name in the error of a full or read-only disk, which names no file or only a scratch file."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error


def read_text(path: PathLike) -> str:
    return decode_text(Path(path).read_bytes(), os.fspath(path))


def decode_text(content: bytes, name: str) -> str:
    """A user's text, in Unicode or, with a warning, in Windows-1252. Lines end in a line feed.

    Other code pages are refused, because on short files the guess among them is often wrong.
    """
    encodings = _WIDE_ENCODINGS if b"\0" in content.rstrip(b"\0") else _ENCODINGS
    matches = from_bytes(content, cp_isolation=encodings, threshold=math.inf, preemptive_behaviour=False)
    readings = {encoding: match for match in matches for encoding in match.could_be_from_charset}
    best, western = readings.get("utf_8") or readings.get("utf_16") or matches.best(), readings.get("cp1252")
    if best is not None and best.encoding.startswith("utf"):
        text = str(best)
    elif best is not None and western is not None and not best < western and _has_no_utf_8(content):
        text = str(western)
        example = next((word for word in text.split() if not word.isascii()), "")[-40:]
        logger.warning(f"{name} was read as Windows-1252. If {example!r} is wrong, save it as UTF-8.")
    else:
        line = content.decode(errors="replace").partition("\ufffd")[0].count("\n") + 1
        raise InputError(f"{name} has an unknown or mixed encoding at line {line}: save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff").rstrip("\x1a\0")


def _has_no_utf_8(content: bytes) -> bool:
    return content.decode(errors="ignore").isascii()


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
    logger.warning(f"Skipping the folder {error.filename}: {error.strerror}.")

"""Where caches live, how text is read and folders are walked, and how to write so that a crash leaves no half file."""

import errno
import logging
import math
import os
import re
import shutil
import stat
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from charset_normalizer import from_bytes
from huggingface_hub.constants import HF_HOME

from .core.errors import InputError

logger = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]

UNREADABLE = "folders that cannot be read"
SPECIAL = "pipes, devices and links to themselves"
MANAGED = "folders that a system or another program manages"
_MANAGED_NAMES = {
    *("@eadir", "#recycle", "#snapshot", "@sharesnap", "@tmp"),  # Synology
    *("@recycle", "@recently-snapshot", "@__thumb", "@transcode", ".@__thumb"),  # QNAP
    *("$recycle.bin", "recycler", "system volume information", "~snapshot", "lost+found", "network trash folder"),
    *(".snapshot", ".snapshots", ".zfs", ".thumbnails", ".trash", ".trashes", "backups.backupdb"),
    *("iphoto library", "photo booth library"),
}
_MANAGED_ENDINGS = (
    *(".photoslibrary", ".photolibrary", ".migratedphotolibrary", ".aplibrary", ".migratedaplibrary"),
    *(".lrdata", ".lrlibrary", ".lrcat-data", ".cocatalog", ".imovielibrary", ".fcpbundle"),
)

# The accented letters of each language, by code page. Only the first page is read: the others tell when not to.
_ALPHABETS = {
    "cp1252": "àâæçéèêëîïôœùûüÿ äöüßé áéíóúüñ¡¿ºª áàâãçéêíóôõúüºª àèéìòóù åäöé æøåé",
    "cp1250": "ąćęłńóśźż áčďéěíňóřšťúůýž áäčďéíľňóôšťúýž áéíóöőúüű ăâîşţ čćđšž",
    "cp1254": "âçğıöşü",
    "cp1257": "ąčęėįšųūž āčēģīķļņšūž",
}
_SIGNS = set("\u00a0\u2018\u2019\u201c\u201d„«»\u2013—…•·°€§©®™\u00d7±½²")
# Other scripts, and the code pages of DOS and old Macs, come out as runs of signs and accents, or capitals in words.
_NOT_WESTERN = re.compile(r"\ufffd|[À-ÿ]{4}|(?<!\w)[À-ÿ]{2,3}(?!\w)|[a-z][À-ÖØ-ÞŽ]|[A-Za-z]„")
_WIDE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]  # only these put many zero bytes in text


def cache_folder(*parts: str) -> Path:
    """A folder under `HF_CAPTION_CACHE`, which is `hf_caption` in Hugging Face's cache unless set."""
    folder = Path(os.environ.get("HF_CAPTION_CACHE") or Path(HF_HOME, "hf_caption"), *parts).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OSError(f"Cannot make {folder}: {error.strerror}. Set HF_CAPTION_CACHE to a writable folder.") from error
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
def writing(path: PathLike) -> Iterator[None]:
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
    """A user's text, with no byte order mark and with lines that end in a line feed."""
    text = content.decode(find_encoding(content, name))
    return text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff").rstrip("\x1a\0")


def find_encoding(content: bytes, name: str) -> str:
    """An encoding of Unicode, or Windows-1252 where the text can be in no other code page."""
    is_wide = 10 * content.rstrip(b"\0").count(0) > len(content)
    encodings = _WIDE_ENCODINGS if is_wide else ["utf_8", "utf_16"]
    matches = from_bytes(content, cp_isolation=encodings, threshold=math.inf, preemptive_behaviour=False)
    readings = {encoding: match for match in matches for encoding in match.could_be_from_charset}
    if (best := readings.get("utf_8") or readings.get("utf_16") or matches.best()) is not None:
        return best.encoding
    if not is_wide and _is_western(content):
        return "cp1252"
    line = content.decode(errors="replace").partition("\ufffd")[0].count("\n") + 1
    raise InputError(f"{name} has an unknown or mixed encoding at line {line}: save it as UTF-8.")


def _is_western(content: bytes) -> bool:
    """Whether its accents fit a language of Windows-1252 better than one of any code page that reads them otherwise."""
    text = content.decode("cp1252", "replace")
    if _NOT_WESTERN.search(text) or not content.decode(errors="ignore").isascii():  # the latter is partly UTF-8
        return False
    accents = bytes(set(re.sub(rb"\xa3(?![A-Za-z])|[\0-\x7f]+", b"", content)))  # a lone pound sign is no Polish letter
    readings = {page: set(accents.decode(page, "replace").lower()) - _SIGNS for page in _ALPHABETS}
    misfits = {page: min(len(readings[page] - set(each)) for each in _ALPHABETS[page].split()) for page in _ALPHABETS}
    rivals = [misfits[page] for page in _ALPHABETS if readings[page] != readings["cp1252"]]
    return 2 * misfits["cp1252"] <= len(readings["cp1252"]) and all(misfits["cp1252"] < each for each in rivals)


def write_text(path: Path, text: str) -> None:
    with atomically(path, sync=True) as scratch:
        scratch.write_text(text, encoding="utf-8")


def is_unicode(text: str) -> bool:
    """False for a file's name whose bytes are not UTF-8, which Python holds as lone surrogates."""
    return text.isascii() or not any("\ud800" <= letter <= "\udfff" for letter in text)


def is_litter(name: str) -> bool:
    """Whether a file or folder of this name is hidden, or is what macOS leaves in archives."""
    return name.startswith(".") or name == "__MACOSX"


def is_managed(name: str) -> bool:
    """Whether a folder of this name holds thumbnails, a bin, snapshots or a photo program's own library."""
    return name.lower() in _MANAGED_NAMES or name.lower().endswith(_MANAGED_ENDINGS)


def is_special(path: PathLike) -> bool:
    """Whether this is a pipe, a socket, a device or a link to itself. Opening a pipe would wait for ever."""
    try:
        mode = os.stat(path).st_mode
    except OSError as error:
        return error.errno == errno.ELOOP
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


def _warn_skipped(path: str, cause: str) -> None:
    logger.warning(f"Skipping {path}, one of the {cause}.")


def walk(folder: PathLike, on_skip: Callable[[str, str], None]) -> Iterator[tuple[str, list[str]]]:
    """Each folder at or below `folder`, once and in a fixed order, with the names of its files, less litter."""
    seen = set()
    steps = os.walk(folder, followlinks=True, onerror=lambda error: on_skip(error.filename, UNREADABLE))
    for parent, folders, names in steps:
        real = os.path.realpath(parent)
        if real in seen:
            on_skip(parent, "folders that were already searched")
            folders.clear()
            continue
        seen.add(real)
        for name in filter(is_managed, folders):
            on_skip(os.path.join(parent, name), MANAGED)
        folders[:] = sorted(name for name in folders if not is_litter(name) and not is_managed(name))
        yield parent, sorted(name for name in names if not is_litter(name))


def walk_files(folder: Path, on_skip: Callable[[str, str], None] = _warn_skipped) -> Iterator[Path]:
    """Every ordinary file below a folder, less litter. `on_skip` gets the path and the cause of all else."""
    for parent, names in walk(folder, on_skip):
        for name in names:
            path = Path(parent, name)
            if is_special(path):
                on_skip(str(path), SPECIAL)
            else:
                yield path

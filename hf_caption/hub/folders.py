"""The files of a model's folder: whether they are whole, and a name for what they hold. None of this needs torch."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from ..core.errors import InputError
from ..files import cache_folder, write_text

SETTINGS = ("config.json", "generation_config.json", "processor_config.json", "tokenizer.json", "tokenizer_config.json")
SHARD_LIST = "model.safetensors.index.json"
GRAPHS = "graphs.json"  # in a bundle that runs without torch: its graphs, and the digests of what it lacks
_LARGE = 4 << 20  # bytes: a smaller file is hashed in less time than is worth saving


def read_settings(path: Path) -> dict[str, Any]:
    try:
        settings = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise OSError(f"The model's file {path} is missing: fetch it again.") from None
    except ValueError:
        settings = None
    if not isinstance(settings, dict):
        raise OSError(f"The model's file {path} is damaged or cut short: fetch it again.")
    return settings


def weight_files(folder: Path) -> list[Path]:
    if (folder / SHARD_LIST).is_file() and not (folder / "model.safetensors").is_file():
        return sorted({folder / name for name in read_settings(folder / SHARD_LIST)["weight_map"].values()})
    return [folder / "model.safetensors"]


def has_graphs(folder: Path) -> bool:
    return (folder / GRAPHS).is_file()


def check_folder(folder: Path, name: object = None) -> None:
    """Refuse another library's model, and a folder in which a file is missing or cut: defaults would fill its place."""
    config = read_settings(folder / "config.json")
    if "format_version" not in config:
        raise InputError(f"{name or folder} is a {config.get('model_type', 'foreign')} model, not an hf-caption one.")
    for file in SETTINGS[1:]:
        read_settings(folder / file)
    for path in weight_files(folder):
        check_weights(path)


def check_weights(path: Path) -> None:
    if not path.is_file():
        raise OSError(f"The model's file {path} is missing: fetch it again.")
    try:
        safe_open(path, "numpy")  # this holds the file's size against its header
    except SafetensorError:
        raise OSError(f"The model's file {path} is damaged or cut short: fetch it again.") from None


def digest(paths: Iterable[Path], *settings: object) -> str:
    """A short name for these files' contents and these settings, wherever the files lie."""
    return _short_name(list(map(file_digest, paths)), settings)


def weights_digest(folder: Path, *settings: object) -> str:
    """The `digest` of a model's weights. A bundle knows that of the folder that it would be assembled into."""
    if has_graphs(folder):
        return _short_name(read_settings(folder / GRAPHS)["weights"], settings)
    return digest(weight_files(folder), *settings)


def _short_name(digests: list[str], settings: object) -> str:
    return hashlib.sha256(json.dumps([digests, settings]).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    """A large file is read once: the cache remembers its digest for as long as the file system says it is unchanged."""
    status = path.stat()
    if status.st_size < _LARGE:
        return _sha256(path)
    stamp = (str(path.resolve()), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    note = hashlib.sha256(ascii(stamp).encode()).hexdigest()[:32]
    with suppress(OSError):
        if len(remembered := (cache_folder("digests") / note).read_text("latin-1")) == 64:
            return remembered
    found = _sha256(path)
    with suppress(OSError):  # a read-only cache only costs time
        write_text(cache_folder("digests") / note, found)
    return found


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

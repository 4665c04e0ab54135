"""One tower of a SigLIP backbone, as NumPy arrays. From the Hub, only that tower's bytes are downloaded."""

import hashlib
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock
from huggingface_hub import get_session, hf_hub_download, hf_hub_url
from huggingface_hub.errors import EntryNotFoundError, HFValidationError
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, httpx
from safetensors import safe_open
from tqdm import tqdm

from ..core.errors import InputError
from ..files import cache_folder, writing
from .bundled import known_digests
from .cache import hold
from .folders import SHARD_LIST, check_weights, digest, read_settings, weight_files

logger = logging.getLogger(__name__)

IMAGE_TOWER, TEXT_TOWER = "vision_model", "text_model"
_LABELS = {IMAGE_TOWER: "image tower", TEXT_TOWER: "text tower"}
# A checkpoint's config leaves out the settings that equal transformers' defaults.
_TEXT_DEFAULTS = {"num_hidden_layers": 12, "num_attention_heads": 12, "layer_norm_eps": 1e-6}
_SILENCE = 60  # seconds
_MAX_HEADER = 100_000_000  # bytes, as safetensors has it


class TextWeights(NamedTuple):
    arrays: dict[str, np.ndarray]
    config: dict[str, Any]
    tokenizer_file: Path  # SentencePiece's tokenizer.model if there is one, and else tokenizer.json
    pad_token: str


def tower_name(backbone: str, revision: str | None, part: str) -> str:
    return f"{backbone}@{revision}/{part}"


def tower_digest(arrays: dict[str, np.ndarray]) -> str:
    found = hashlib.sha256()
    for name in sorted(arrays):
        found.update(name.encode())
        found.update(arrays[name].data)
    return found.hexdigest()


def read_tower(backbone: str, revision: str | None, part: str, keep: bool = True) -> dict[str, np.ndarray]:
    """The tower of a folder or a Hub model, under transformers' names. It is checked if a bundle has its digest.

    A whole copy in Hugging Face's cache is used. Else the download goes to ours, and stays there if `keep`.
    """
    arrays: dict[str, np.ndarray] = {}
    name = tower_name(backbone, revision, part)
    with _explained(backbone, part):
        folder = _fetch(backbone, revision, "config.json")
        if not weight_files(folder)[0].is_file() and not _download_path(folder / "model.safetensors", part).is_file():
            with suppress(EntryNotFoundError):
                _fetch(backbone, revision, SHARD_LIST)
    paths = weight_files(folder)
    downloads = {path: _download_path(path, part) for path in paths if not (path.is_file() or Path(backbone).is_dir())}
    with FileLock(cache_folder("towers") / f"{digest([], name)}.lock"):
        for path in paths:
            if path in downloads and not hold(downloads[path]).is_file():
                with _explained(backbone, part):
                    _download(hf_hub_url(backbone, path.name, revision=folder.name), part, downloads[path])
            arrays |= _read(downloads.get(path, path), part)
        found = tower_digest(arrays)
        is_sound = known_digests().get(name, found) == found
        for download in () if keep and is_sound else downloads.values():
            download.unlink()
    if not is_sound:
        remedy = "It was damaged on its way: try again." if downloads else f"Delete {paths[0].resolve()}."
        raise OSError(f"The {_LABELS[part]} of {backbone} is not the one that the model was made with. {remedy}")
    return arrays


def text_weights(backbone: str, revision: str | None) -> TextWeights:
    with _explained(backbone, TEXT_TOWER):
        folder = _fetch(backbone, revision, "config.json")
    config = read_settings(folder / "config.json")
    text_config = config.get("text_config") or {}
    if config.get("model_type") != "siglip" or text_config.get("hidden_act") not in (None, "gelu_pytorch_tanh"):
        raise InputError(f"Embedding text needs a SigLIP backbone with its text tower, unlike {backbone}.")
    with _explained(backbone, TEXT_TOWER):
        _fetch(backbone, revision, "tokenizer_config.json")
        with suppress(EntryNotFoundError):
            _fetch(backbone, revision, "tokenizer.model")
        if not (tokenizer := folder / "tokenizer.model").is_file():
            tokenizer = _fetch(backbone, revision, "tokenizer.json") / "tokenizer.json"
    if not tokenizer.is_file():
        raise OSError(f"The text tower of {backbone} lacks its tokenizer.json: fetch it again.")
    pad_token = read_settings(folder / "tokenizer_config.json")["pad_token"]
    arrays = read_tower(backbone, revision, TEXT_TOWER, keep=False)
    return TextWeights(arrays, _TEXT_DEFAULTS | text_config, tokenizer, pad_token)


@contextmanager
def _explained(backbone: str, part: str) -> Iterator[None]:
    try:
        yield
    except (OSError, HFValidationError, httpx.HTTPError) as error:
        if getattr(error, "filename", None):  # a fault of the disk
            raise
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise OSError(
            f"Cannot load the {_LABELS[part]} of {backbone}. It must be downloaded once from huggingface.co, so check "
            f"the connection and run this again: what has come is kept. ({cause})"
        ) from error


def _fetch(backbone: str, revision: str | None, file: str) -> Path:
    """The folder that has this file. One in Hugging Face's cache is named after its commit."""
    return (
        Path(backbone) if Path(backbone).is_dir() else Path(hf_hub_download(backbone, file, revision=revision)).parent
    )


def _read(path: Path, part: str) -> dict[str, np.ndarray]:
    check_weights(path)
    with safe_open(path, "numpy") as file:
        names = [name for name in file.keys() if name.startswith(f"{part}.")]  # noqa: SIM118
        return {name.removeprefix(f"{part}."): file.get_tensor(name) for name in names}


def _download_path(whole: Path, part: str) -> Path:
    return cache_folder("towers") / f"{whole.parent.name}-{whole.stem}-{part}.safetensors"


def _download(url: str, part: str, path: Path) -> None:
    """Copy a tower out of a safetensors file, into one of its own. This goes on from where an earlier try stopped."""
    length = min(int.from_bytes(b"".join(_chunks(url, 0, 8)), "little"), _MAX_HEADER)
    try:
        header = json.loads(b"".join(_chunks(url, 8, 8 + length)))
    except ValueError:
        raise OSError("The server sent no safetensors file") from None
    head, spans = _tower_alone(header, part)
    total, partial = len(head) + sum(end - start for start, end in spans), path.with_suffix(".partial")
    logger.info(f"Downloading the backbone's {_LABELS[part]}, {total / 1e6:,.0f} MB. This is done once.")
    with writing(partial), partial.open("ab") as file:
        file.write(head[file.tell() :])
        place = len(head)  # where each span goes
        with tqdm(total=total, initial=file.tell(), unit="B", unit_scale=True, delay=1, disable=None) as bar:
            for start, end in spans:
                for chunk in _chunks(url, 8 + length + start + file.tell() - place, 8 + length + end):
                    bar.update(file.write(chunk))
                place += end - start
    partial.replace(path)


def _tower_alone(header: dict[str, Any], part: str) -> tuple[bytes, list[list[int]]]:
    """The head of a file that has only this tower, and the spans of the whole file's data that follow it."""
    names = sorted((name for name in header if name.startswith(f"{part}.")), key=lambda n: header[n]["data_offsets"])
    offsets = [header[name]["data_offsets"] for name in names]
    starts = [0, *accumulate(end - start for start, end in offsets)]
    text = json.dumps({name: header[name] | {"data_offsets": starts[i : i + 2]} for i, name in enumerate(names)})
    spans: list[list[int]] = []
    for start, end in offsets:
        spans.append([spans.pop()[0] if spans and spans[-1][1] == start else start, end])
    return len(text).to_bytes(8, "little") + text.encode(), spans


def _chunks(url: str, start: int, end: int) -> Iterator[bytes]:
    """These bytes of a file. A connection that breaks is made again, for as long as each brings something."""
    while (first := start) < end:
        headers = build_hf_headers() | {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
        with get_session().stream("GET", url, headers=headers, follow_redirects=True, timeout=_SILENCE) as response:
            hf_raise_for_status(response)
            if response.status_code != 206:
                raise OSError("The server or a proxy does not send parts of files: `hf download` fetches all of it")
            with suppress(httpx.TransportError):
                for chunk in response.iter_bytes():
                    start += len(chunk)
                    yield chunk
        if start == first:
            raise OSError("The connection broke")

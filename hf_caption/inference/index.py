"""The search index: each image's embedding and writing, in one SQLite file for each model's weights. It is a cache."""

import logging
import os
import re
import sqlite3
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock

from ..files import cache_folder
from ..hub.folders import read_settings, weights_digest
from .batching import Row
from .inputs.listing import Locator
from .inputs.shards import is_shard

logger = logging.getLogger(__name__)

_VERSION = 2  # raise it when an entry would hold other values
_ENTRIES_A_QUERY = 100  # more would not stay in the processor's cache
_LEVELS = 32767  # embeddings are stored as 16-bit integers, which NumPy widens far faster than 16-bit floats
_SETUP = """
PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS images (address BLOB PRIMARY KEY, stamp TEXT, embedding BLOB, words TEXT);
"""
# Writing that was read once is kept for as long as the picture is the same, whatever happens to its metadata.
_WRITE = """
INSERT INTO images VALUES (?, ?, ?, ?) ON CONFLICT (address) DO UPDATE SET
stamp = excluded.stamp, embedding = excluded.embedding,
words = coalesce(excluded.words, CASE WHEN stamp = excluded.stamp OR embedding = excluded.embedding THEN words END)
"""
_UNSPACED = "\u0e00-\u0e7f\u3041-\u30fa\u3400-\u9fff"  # Thai, kana and Chinese characters: each counts as a word
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")


class Entry(NamedTuple):
    address: bytes  # the image's full path
    stamp: str | None  # from `file_stamp`
    embedding: bytes  # from `packed`
    words: str | None = None  # from `plain_words`, if the writing in the picture was read


def file_stamp(address: bytes) -> str | None:
    """What changes when the file does, even if its date is put back. None where there is no such file."""
    try:
        status = os.stat(address)
    except NotADirectoryError:
        parents = map(os.fspath, Path(os.fsdecode(address)).parents)
        shard = next((parent for parent in parents if is_shard(parent) and os.path.isfile(parent)), None)
        return shard and file_stamp(os.fsencode(shard))
    except (OSError, ValueError):
        return None
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def packed(embedding: np.ndarray) -> bytes:
    return np.rint(embedding * _LEVELS).astype("<i2").tobytes()


def unpacked(embeddings: Iterable[bytes], width: int) -> np.ndarray:
    return np.frombuffer(b"".join(embeddings), "<i2").reshape(-1, width) * np.float32(1 / _LEVELS)


def plain_words(text: str) -> str:
    """The words with no case, accents or punctuation, each between spaces."""
    letters = (letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
    return f" {' '.join(_WORD.findall(''.join(letters).casefold()))} "


class Index:
    """The index of the model in a folder. Where it cannot be used, it warns once and holds nothing: it never raises."""

    def __init__(self, model_folder: Path) -> None:
        self._model_folder = model_folder
        self._database: sqlite3.Connection | None = None
        self._path: Path | None = None
        self._has_warned = False
        self._open()

    def read(self, addresses: Sequence[bytes]) -> Iterator[list[Entry]]:
        """The entries that there are for these images, a few at a time."""
        with self._guarded():
            for start in range(0, len(addresses) if self._database else 0, _ENTRIES_A_QUERY):
                some = addresses[start : start + _ENTRIES_A_QUERY]
                query = f"SELECT * FROM images WHERE address IN ({','.join('?' * len(some))})"
                yield list(map(Entry._make, self._execute(query, some)))

    def write(self, entries: Iterable[Entry]) -> None:
        """One transaction, which outlives a kill. URLs, and other images that have no stamp, are left out."""
        self._change(_WRITE, [entry for entry in entries if entry.stamp])

    def forget_gone(self, folder: str, present: Iterable[bytes]) -> None:
        """Drop the entries below this folder whose files no longer exist. Those of `present` are known to."""
        start = os.fsencode(os.path.join(os.path.realpath(folder), ""))
        end = start[:-1] + bytes([start[-1] + 1])
        with self._guarded():
            stored = self._execute("SELECT address FROM images WHERE address > ? AND address < ?", (start, end))
            doubtful = {address for (address,) in stored}.difference(present)
            self._change("DELETE FROM images WHERE address = ?", [[each] for each in doubtful if not file_stamp(each)])

    def close(self) -> None:
        if self._database is not None:
            self._database.close()
        self._database = None

    def _open(self) -> None:
        with self._guarded():
            self._path = path = cache_folder("index") / f"{_key(self._model_folder)}.sqlite"
            if not path.exists():
                path.touch(0o600)  # it holds the writing in private pictures
            is_writable = os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)
            uri = path.absolute().as_uri() + ("" if is_writable else "?immutable=1")
            self._database = sqlite3.connect(uri, uri=True, timeout=30, check_same_thread=False)
            if is_writable:
                with FileLock(f"{path}.lock"):  # SQLite does not wait for others when it changes the journal's mode
                    self._database.executescript(_SETUP)

    def _execute(self, query: str, values: Sequence[bytes]) -> list[tuple]:
        return [] if self._database is None else self._database.execute(query, values).fetchall()

    def _change(self, statement: str, rows: Sequence[Sequence]) -> None:
        if self._database is not None and rows:
            with self._guarded(), self._database:
                self._database.executemany(statement, rows)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """A damaged index is begun again, once. After any other failure it is left alone."""
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            self.close()
            has_warned, self._has_warned = self._has_warned, True
            if has_warned:
                return
            if type(error) is sqlite3.DatabaseError and self._path is not None:  # other causes have subclasses
                logger.warning(f"The search index {self._path} is damaged, and is made again.")
                with self._guarded():
                    for ending in ("", "-wal", "-shm"):
                        Path(f"{self._path}{ending}").unlink(missing_ok=True)
                    self._open()
            else:
                logger.warning(f"The search index is not kept up to date ({error}): check HF_CAPTION_CACHE.")


def _key(model_folder: Path) -> str:
    """All that an embedding depends on, but for the back end: int8 and fp32 embed in the same space."""
    config, processor = (read_settings(model_folder / name) for name in ("config.json", "processor_config.json"))
    settings = [processor.get(name) for name in ("image_size", "image_mean", "image_std")]
    return weights_digest(model_folder, settings, config.get("kept_patches"), _VERSION)


class IndexFiller:
    """Fills the index from a captioning run. `note` is for `Captioner.batches(on_embedding=...)`."""

    def __init__(self, model_folder: Path) -> None:
        self._index, self._locate = Index(model_folder), Locator()
        self._embeddings: dict[str, bytes] = {}

    def note(self, row: Row, embedding: np.ndarray) -> None:
        if "image" in row:
            self._embeddings[row["image"]] = packed(embedding)

    def save(self, rows: Iterable[Row]) -> None:
        """Call it once the batch's outputs are written, since writing metadata into a photo changes its stamp."""
        entries = []
        for row in rows:
            if (embedding := self._embeddings.pop(row.get("image", ""), None)) is not None:
                address = os.fsencode(self._locate(row["image"]))
                words = plain_words(row["text"]) if "text" in row else None
                entries.append(Entry(address, file_stamp(address), embedding, words))
        self._index.write(entries)

    def close(self) -> None:
        self._index.close()

"""Checksums of the texts that were written for each image. A text that is not among them is a person's."""

import functools
import hashlib
import os
import unicodedata
import zlib
from collections.abc import Iterable
from pathlib import Path

from ...files import writing
from ..batching import Row


def _bytes(text: str) -> bytes:
    """The same, however an editor has spaced the text or composed its accents."""
    return unicodedata.normalize("NFC", " ".join(text.split())).encode(errors="surrogatepass")


def _key(image: str) -> str:
    return hashlib.blake2s(_bytes(os.path.normpath(image.strip())), digest_size=8).hexdigest()


def _checksum(text: str) -> str:
    return f" {zlib.crc32(_bytes(text)):08x}"


def keywords_text(row: Row) -> str:
    return "keywords: " + ", ".join(row.get("keywords") or ())


def captions_of(row: Row) -> list[str]:
    """The caption and its alternatives. One that a person chose has none."""
    others = row.get("alternatives")
    if row.get("reviewed") or not isinstance(others, list):
        others = []
    return [str(each.get("caption") or "") for each in (row, *others) if isinstance(each, dict)]


class Ledger:
    """A file with a line for each row that was written. It is read once, when it is first asked."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def add(self, rows: Iterable[Row]) -> None:
        lines = [_key(row["image"]) + "".join(map(_checksum, [*captions_of(row), keywords_text(row)])) for row in rows]
        if lines:
            with writing(self.path), self.path.open("a", encoding="ascii") as file:
                file.write("\n" + "\n".join(lines))  # a crash may have left half a line

    def knows(self, image: str) -> bool:
        return bool(self._checksums) and _key(image) in self._checksums

    def has(self, image: str, *texts: str) -> bool:
        checksums = self._checksums.get(_key(image), "")
        return bool(checksums) and all(_checksum(text) in checksums for text in texts)

    @functools.cached_property
    def _checksums(self) -> dict[str, str]:
        found: dict[str, str] = {}
        if self.path.is_file():
            with self.path.open(encoding="latin-1") as file:
                for line in file:
                    key, space, checksums = line.partition(" ")
                    found[key] = found.get(key, "") + space + checksums
        return found

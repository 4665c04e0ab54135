"""A page's file: its gaps, and the same bytes with alt texts in them."""

import difflib
import os
import re
import shutil
import unicodedata
from bisect import bisect
from collections.abc import Iterable
from pathlib import Path

from ...core.errors import InputError
from ...files import PathLike, atomically, find_encoding, is_special, walk_files
from .html_images import Gap, html_gaps
from .markdown_images import markdown_gaps

MAX_PAGE_BYTES = 20_000_000
HTML_SUFFIXES = (".html", ".htm", ".xhtml")
SUFFIXES = (*HTML_SUFFIXES, ".md", ".markdown", ".mdx")

# Markup or template syntax somewhere. HTML, Markdown and JSX all read a character reference as plain text.
_SPECIAL = set("&<>[]{}\\`*_|~^$@")
_NAMED = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"}


def list_pages(paths: Iterable[PathLike]) -> dict[Path, Path | None]:
    """Each page once, with the folder in which it was found, if one was named."""
    pages: dict[Path, tuple[Path, Path | None]] = {}
    for path in map(Path, paths):
        if path.is_dir():
            for file in walk_files(path):
                if file.suffix.lower() in SUFFIXES and "node_modules" not in file.relative_to(path).parts:
                    pages.setdefault(file.resolve(), (file, path))
        elif not path.exists():
            raise InputError(f"There is no {path}: name a page, or a folder of pages.")
        elif path.suffix.lower() not in SUFFIXES or is_special(path):
            raise InputError(f"{path} is not a page: name a folder, or a file that ends in {', '.join(SUFFIXES)}.")
        else:
            pages.setdefault(path.resolve(), (path, None))
    if not pages:
        raise InputError("Found no HTML, Markdown or MDX files: name a page, or a folder of pages.")
    return dict(pages.values())


class Page:
    """`texts` holds the alt text of each gap that has got one, by the gap's start."""

    def __init__(self, path: Path) -> None:
        if path.stat().st_size > MAX_PAGE_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_PAGE_BYTES:,} bytes for a page.")
        self.path, self._content = path, path.read_bytes()
        self._encoding = find_encoding(self._content, str(path))
        if self._encoding in ("utf_16", "utf_32"):  # these would choose a byte order of their own
            self._encoding += "_le" if self._content.startswith(b"\xff") else "_be"
        self._text = self._content.decode(self._encoding)
        self._line_ends = [match.start() for match in re.finditer("\r\n?|\n", self._text)]

        suffix = path.suffix.lower()
        self.is_html = suffix in HTML_SUFFIXES
        self.gaps = html_gaps(self._text) if self.is_html else markdown_gaps(self._text, suffix == ".mdx")
        self.texts: dict[int, str] = {}

    def line_of(self, gap: Gap) -> int:
        return bisect(self._line_ends, gap.start - 1) + 1

    def diff(self) -> str:
        """In the unified format, with paths as git has them."""
        name = Path(os.path.relpath(self.path) if self.path.is_relative_to(Path.cwd()) else self.path).as_posix()
        before, after = (re.findall(r".*\n|.+", text) for text in (self._text, self._edited()))
        lines = difflib.unified_diff(before, after, f"a/{name.lstrip('/')}", f"b/{name.lstrip('/')}")
        return "".join(line if line.endswith("\n") else line + "\n\\ No newline at end of file\n" for line in lines)

    def write(self) -> None:
        target = self.path.resolve()
        if target.read_bytes() != self._content:
            raise InputError(f"{self.path} changed while its images were captioned, so it was left: run again.")
        if not os.access(target, os.W_OK):
            raise InputError(f"{self.path} is read-only, so it was left.")
        with atomically(target, sync=True) as scratch:
            scratch.write_bytes(self._edited().encode(self._encoding))
            shutil.copymode(target, scratch)

    def _edited(self) -> str:
        # HTML that is all ASCII may be served in any encoding.
        is_unicode = self._encoding.startswith("utf") and not (self.is_html and self._text.isascii())
        pieces, position = [], 0
        for gap in self.gaps:
            if gap.start in self.texts:
                text = "".join(_escaped(letter, gap.is_tag, is_unicode) for letter in self.texts[gap.start])
                pieces += [self._text[position : gap.start], f' alt="{text}"' if gap.is_tag else text]
                position = gap.end
        return "".join(pieces) + self._text[position:]


def _escaped(letter: str, in_tag: bool, is_unicode: bool) -> str:
    if unicodedata.category(letter) in ("Cc", "Cs"):
        return ""
    if letter in _SPECIAL or (in_tag and letter == '"') or not (is_unicode or letter.isascii()):
        return _NAMED.get(letter, f"&#{ord(letter)};")
    return letter

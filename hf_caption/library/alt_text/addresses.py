"""From an image's address in a page to its file, as the site would serve it. Nothing is fetched."""

import filecmp
import os
import posixpath
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from ...inference.inputs.listing import Locator
from .html_images import Gap
from .pages import Page
from .templates import MASK

_REMOTE = re.compile(r"//|[a-z][a-z\d+.-]+:", re.IGNORECASE)


class NoFileError(Exception):
    """The message says why an image has no file to caption."""


class RemoteError(NoFileError):
    pass


def default_roots(named_folder: Path | None) -> list[Path]:
    """Generators serve what is in `static` or `public` from the site's root."""
    folders = [Path()] if named_folder is None else [named_folder, Path()]
    return [folder / inner for folder in folders for inner in ("", "static", "public")]


def find_file(page: Page, gap: Gap, roots: Sequence[Path]) -> str:
    """The absolute path of the first of the gap's addresses that has a file."""
    addresses = [_from_base(address, gap.base) for address in gap.addresses]
    local = [address for address in addresses if not _REMOTE.match(address)]
    for address in local:
        if files := _files(address, page, gap.is_tag, roots):
            if other := next((file for file in files[1:] if not filecmp.cmp(file, files[0], shallow=False)), None):
                raise NoFileError(f"its address fits both {files[0]} and {other}")
            return Locator()(files[0])
    if not addresses or MASK.search(addresses[0]):
        raise NoFileError("a template or a script gives its address")
    if addresses[0].startswith("data:"):
        raise NoFileError("its picture is embedded in the page")
    if not local:
        raise RemoteError("it is remote")
    advice = ": name the site's folder with --root" if local[0].startswith("/") else ""
    raise NoFileError(f"there is no file for {MASK.sub('{...}', local[0])}{advice}")


def _from_base(address: str, base: str) -> str:
    address = address.replace("\\", "/").removeprefix("@site")  # Docusaurus's name for its project's folder
    if _REMOTE.match(address) or (address.startswith("/") and not _REMOTE.match(base)):
        return address
    return (base if _REMOTE.match(base) else base[: base.rfind("/") + 1]) + address


def _files(address: str, page: Page, is_tag: bool, roots: Sequence[Path]) -> list[str]:
    path = unquote(re.split("[?#]", address)[0], errors="surrogateescape")
    if path.startswith("/"):
        return _existing(roots, posixpath.normpath(path).lstrip("/"))
    beside = _existing([page.path.parent], path)
    if page.is_html or page.path.stem.lower() in ("index", "_index", "readme") or (beside and not is_tag):
        return beside
    # guide.md is served as guide/, and generators leave a tag's address for the browser to follow from there.
    return beside + _existing([page.path.with_suffix("")], path)


def _existing(folders: Sequence[Path], path: str) -> list[str]:
    """macOS stores accents decomposed, and editors type them composed."""
    spellings = dict.fromkeys([path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path)])
    files = (os.path.normpath(folder / spelling) for folder in folders for spelling in spellings)
    return list(filter(os.path.isfile, files))

"""A user's own names of things, and whether a model can use them."""

import os
import re
from collections.abc import Sequence
from typing import Any

from ..core.errors import InputError
from ..files import PathLike, read_text
from .captioner import Captioner
from .inputs.listing import PADDING, QUOTES

_NOTE = re.compile(r"#(?!\d)|//|.*:$")  # a comment or a heading
_BULLET = r"[-*+]\s|[-*](?=[^\W\d])|[•◦▪‣·●○■\u2013—\uf0b7]|\[[ xX]\]"
_NUMBER = r"\(?\d{1,5}[.):](?!\d)|\d{1,5}(\s+-\s|\t)|\(?[a-z]\)"
_MARKER = re.compile(rf"^(({_BULLET}|{_NUMBER})\s*)+")
_QUOTED = re.compile(rf"[{QUOTES}]((?:(?![{QUOTES}]\s*[,;\t]\s*[{QUOTES}]).)*)[{QUOTES}](\s+#.*)?")


def read_names(names: PathLike | Sequence[str] | None) -> list[str] | None:
    """The names in a file, or those of a list as they are."""
    if not isinstance(names, str | os.PathLike):
        return None if names is None else list(names)
    found = parse_names(read_text(names), os.fspath(names))
    if not found:
        raise InputError(f"{os.fspath(names)} holds no names: write one name a line.")
    return found


def parse_names(text: str, source: str) -> list[str]:
    """A name a line, less comments, headings, bullets, numbers and empty cells. A name in quotes is taken as it is."""
    lines = {number: line.strip(PADDING + ",;") for number, line in enumerate(text.split("\n"), 1)}
    lines = {number: line for number, line in lines.items() if any(map(str.isalnum, line)) and not _NOTE.match(line)}
    if len(lines) > 1 and lines[min(lines)].strip(QUOTES).lower() in ("name", "names"):  # a spreadsheet's header
        del lines[min(lines)]
    is_numbered = len(lines) > 1 and all(
        re.match(rf"#?0*{place}[\s,;]", line) for place, line in enumerate(lines.values(), 1)
    )
    names = []
    for number, line in lines.items():
        name = re.sub(r"^#?\d+[\s,;-]+", "", line) if is_numbered else _MARKER.sub("", line)
        if quoted := _QUOTED.fullmatch(name):
            name = quoted[1].replace('""', '"')
        elif (name := re.split(r"\s#(?!\d)", name)[0].strip(PADDING + ",;")).startswith("#"):
            raise InputError(f"Line {number} of {source} may be a comment or a name: delete it, or put it in quotes.")
        elif re.search(r"[\t;]|(?<!\d),|,(?!\d)", name):
            raise InputError(
                f"Line {number} of {source} holds several cells or names: write one name a line, "
                "and put quotes around one that has a comma."
            )
        names.append(" ".join(name.split()))
    return list(dict.fromkeys(filter(None, names)))


def supports(captioner: Captioner, **options: Any) -> bool:
    """Whether the model can honour these options, such as `keywords=1`."""
    try:
        captioner.check(**options)
    except InputError:
        return False
    return True

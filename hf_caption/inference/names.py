"""A user's own names of things, and whether a model can use them."""

import os
import re
from collections.abc import Sequence
from typing import Any

from ..files import PathLike, read_text
from ..models.errors import InputError
from .captioner import Captioner
from .listing import PADDING, QUOTES


def read_names(names: PathLike | Sequence[str] | None) -> list[str] | None:
    """The names in a file, or those of a list as they are."""
    if not isinstance(names, str | os.PathLike):
        return None if names is None else list(names)
    found = parse_names(read_text(names), os.fspath(names))
    if not found:
        raise InputError(f"{os.fspath(names)} holds no names: write one name a line.")
    return found


def parse_names(text: str, source: str) -> list[str]:
    """A name a line, less blank lines, `# comments`, and the quotes and empty cells that a spreadsheet adds."""
    names = []
    for number, line in enumerate(text.split("\n"), 1):
        name = line.strip(PADDING + ",;")
        if len(name) > 1 and name[0] in QUOTES and name[-1] in QUOTES:
            name = name[1:-1].replace('""', '"')
        if not name.strip() or name.startswith("# "):
            continue
        if re.search(r"[\t;]|,.*,", name):
            raise InputError(f"Line {number} of {source} holds several cells or names: write one name a line.")
        names.append(" ".join(name.split()))
    return list(dict.fromkeys(names))


def supports(captioner: Captioner, **options: Any) -> bool:
    """Whether the model can honour these options, such as `keywords=1`."""
    try:
        captioner.check(**options)
    except InputError:
        return False
    return True

"""The on-disk store of parse trees. Trees are kept, not boxes, so that another level needs no new parse."""

import hashlib
import uuid
from collections.abc import Iterable

from tqdm import tqdm

from ..files import cache_folder, write_text
from ..hub.cache import hold
from ..syntax.parsers import Parser
from ..syntax.trees import Tree, read_trees

_VERSION = 1  # raise it when the same parse would give another tree
_CHUNK = 5000

Caption = tuple[str, ...]


def parse_captions(parser: Parser, captions: Iterable[Caption]) -> Iterable[tuple[Caption, Tree]]:
    """Each distinct caption with its tree, in no set order. A line of the store is a caption, a tab and a tree."""
    wanted = dict.fromkeys(captions)
    if parser.identity is None:
        yield from zip(wanted, parser.parse(list(wanted)), strict=True)
        return
    folder = cache_folder("trees", hashlib.sha256(f"{_VERSION} {parser.identity}".encode()).hexdigest()[:24])
    for path in sorted(hold(folder).glob("*.tsv")):
        for line in path.read_text(encoding="utf-8").splitlines():
            text, brackets = line.split("\t")
            if (caption := tuple(text.split(" "))) in wanted:
                del wanted[caption]
                yield caption, next(read_trees(brackets))
    missing = list(wanted)
    with tqdm(total=len(missing), desc="Parsing", unit="caption", disable=not missing) as bar:
        for start in range(0, len(missing), _CHUNK):
            chunk = missing[start : start + _CHUNK]
            parsed = list(zip(chunk, parser.parse(chunk), strict=True))
            write_text(folder / f"{uuid.uuid4().hex}.tsv", "".join(f"{' '.join(c)}\t{tree}\n" for c, tree in parsed))
            bar.update(len(chunk))
            yield from parsed

"""Trees from the rough phrases that need no parser."""

from collections.abc import Iterator, Sequence

from ..core.chunks import chunks
from .trees import Tree


def _tree(words: Sequence[str]) -> Tree:
    parts = (
        Tree(tag, tuple(Tree("NN", word=word) for word in phrase)) if tag == "NP" else Tree(tag, word=phrase[0])
        for tag, phrase in chunks(words)
    )
    return Tree("S", tuple(parts))


class Chunker:
    identity: str | None = None

    def parse(self, captions: Sequence[Sequence[str]]) -> Iterator[Tree]:
        return map(_tree, captions)

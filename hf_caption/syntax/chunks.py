"""Rough trees that need no parser: they go by English function words, and by length in other languages."""

from collections.abc import Iterator, Sequence

from .trees import Tree

_OPENS_NOUN = frozenset("a an the his her its their some several many another two three four five six".split())
_VERBS = frozenset("is are was were has have be sits stands runs walks plays jumps holds rides looks wears".split())
_LINKS = frozenset(
    """about above across against along and around as at behind below beside between but by down during for from in
    inside into near next of off on onto or out outside over that through to toward towards under up while who with
    """.split()
)
_LONGEST = 4


def _chunk(words: Sequence[str]) -> Tree:
    parts: list[Tree] = []
    for word in words:
        phrase = parts[-1].children if parts else ()
        after_article = bool(phrase) and phrase[-1].word in _OPENS_NOUN
        if word in _LINKS:
            parts.append(Tree("IN", word=word))
        elif word in _VERBS or (word.endswith("ing") and len(word) > 5 and parts and not after_article):
            parts.append(Tree("VB", word=word))
        elif phrase and word not in _OPENS_NOUN and len(phrase) < _LONGEST:
            parts[-1] = Tree("NP", (*phrase, Tree("NN", word=word)))
        else:
            parts.append(Tree("NP", (Tree("NN", word=word),)))
    return Tree("S", tuple(parts))


class Chunker:
    identity: str | None = None

    def parse(self, captions: Sequence[Sequence[str]]) -> Iterator[Tree]:
        return map(_chunk, captions)

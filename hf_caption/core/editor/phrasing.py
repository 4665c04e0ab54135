"""Find the phrases of a caption, and the noun groups inside them. This needs neither torch nor transformers.

In "a brown dog | holding a red ball | on the grass" each part is a phrase, and the caption may end after any of them.
"a red ball" is a noun group: "red" is its modifier and "ball" its head.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from ..lexicon import Lexicon
from .english import AUXILIARIES, COLOURS, FUNCTION_WORDS, NUMBERS, PREPOSITIONS, SHADES


class NounGroup(NamedTuple):
    """Places in a phrase. The modifiers lie from `start` to `head`, and the head from there to `end`."""

    start: int
    head: int
    end: int


class Grammar:
    """What a model's training captions show of where phrases begin and end.

    Args:
        word_classes: `openers` begin phrases, as "holding" does. `unfinished` words do not end one, as "wooden" does
            not. `described` nouns do not stand without a modifier, as "background" does not.
    """

    def __init__(self, lexicon: Lexicon, word_classes: Mapping[str, Sequence[str]]) -> None:
        self.lexicon = lexicon
        self.openers = PREPOSITIONS.union(AUXILIARIES, word_classes.get("openers", ()))
        self.unfinished = frozenset(word_classes.get("unfinished", ()))
        self.described = frozenset(word_classes.get("described", ()))

    def phrases(self, words: Sequence[str]) -> list[slice]:
        inside_names = self._inside_names(words)
        starts = [place for place in range(1, len(words)) if place not in inside_names and self._opens(words, place)]
        return [slice(start, end) for start, end in pairwise([0, *starts, len(words)])]

    def _opens(self, words: Sequence[str], place: int) -> bool:
        before, word = words[place - 1 : place + 1]
        if word == "and" and ("between" in words[:place] or self.is_trait(before)):
            return False
        if word in AUXILIARIES and place == 1:  # "there is a dog"
            return False
        if word in PREPOSITIONS and before in COLOURS:  # "a man in black | on a bench"
            return True
        return word in self.openers and self.can_end(before)

    def _inside_names(self, words: Sequence[str]) -> set[int]:
        """The places of each name's words but its first, so that "a cutting board" and "salt and pepper" stay whole."""
        spans = ((self.lexicon.name_start(words, end), end) for end in range(1, len(words) + 1))
        return {place for start, end in spans if start is not None for place in range(start + 1, end)}

    def can_end(self, word: str) -> bool:
        return not any(word in words for words in (self.unfinished, FUNCTION_WORDS, AUXILIARIES, NUMBERS))

    def is_trait(self, word: str) -> bool:
        """Whether a modifier says how a thing looks, and so can be left out, as "wooden" can and "train" cannot."""
        return word in COLOURS or word in SHADES or word in NUMBERS or word in self.unfinished

    def is_verb(self, word: str) -> bool:
        return word in self.openers and word not in FUNCTION_WORDS

    def noun_groups(self, words: Sequence[str], is_subject: bool) -> Iterator[NounGroup]:
        """Each run of words between a phrase's function words, less the verb with which a later phrase may begin."""
        inside_names = self._inside_names(words)
        start = int(not is_subject and self.is_verb(words[0]))
        for end in range(start, len(words) + 1):
            if end < len(words):
                joins_traits = words[end] == "and" and end > start and self.is_trait(words[end - 1])
                if words[end] not in FUNCTION_WORDS or joins_traits or end in inside_names:
                    continue
            if end > start:
                name = self.lexicon.name_start(words[start:end], end - start)
                yield NounGroup(start, end - 1 if name is None else start + name, end)
            start = end + 1

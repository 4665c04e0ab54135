"""Rough phrases that need no parser: they go by English function words, and by length in other languages."""

from collections.abc import Sequence
from itertools import groupby

from .tokens import BOX_TYPES

_OPENS_NOUN = frozenset("a an the his her its their some several many another two three four five six".split())
_VERBS = frozenset("is are was were has have be sits stands runs walks plays jumps holds rides looks wears".split())
_LINKS = frozenset(
    """about above across against along and around as at behind below beside between but by down during for from in
    inside into near next of off on onto or out outside over that through to toward towards under up while who with
    """.split()
)
_LONGEST = 4


def chunks(words: Sequence[str]) -> list[tuple[str, list[str]]]:
    """Noun phrases ("NP"), and between them single verbs ("VB") and linking words ("IN")."""
    found: list[tuple[str, list[str]]] = []
    for word in words:
        phrase = found[-1][1] if found and found[-1][0] == "NP" else []
        after_article = bool(phrase) and phrase[-1] in _OPENS_NOUN
        is_participle = word.endswith("ing") and len(word) > 5 and bool(found) and not after_article
        if word in _LINKS:
            found.append(("IN", [word]))
        elif word in _VERBS or is_participle:
            found.append(("VB", [word]))
        elif phrase and word not in _OPENS_NOUN and len(phrase) < _LONGEST:
            phrase.append(word)
        else:
            found.append(("NP", [word]))
    return found


def rough_boxes(words: Sequence[str]) -> list[tuple[str, int]]:
    """Each noun phrase is a box. So is each run of other words: VP if it holds a verb, else CP."""
    boxes = []
    for is_noun, group in groupby(chunks(words), key=lambda chunk: chunk[0] == "NP"):
        run = list(group)
        if is_noun:
            boxes += [("NP", len(phrase)) for _, phrase in run]
        else:
            boxes.append(("VP" if any(tag == "VB" for tag, _ in run) else "CP", len(run)))
    return boxes


def box_starts(boxes: Sequence[tuple[str, int]]) -> list[int]:
    """Boxes as `forward` takes them: a number a word, which is its box's type at a box's first word and else 0."""
    return [0 if place else BOX_TYPES.index(kind) for kind, length in boxes for place in range(length)]

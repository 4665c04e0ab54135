"""Faults that a reader sees at once and CIDEr hardly counts."""

from ..core.tokens import takes_an
from .ngrams import Tokens

# English articles, prepositions and conjunctions. Words that also end sentences well ("outside", "up") are left out.
_LINKING_WORDS = frozenset(
    """a an the about above across against along alongside amid among amongst at atop before behind below beneath
    beside between beyond by during for from in into near of on onto over through throughout to toward towards under
    underneath upon with within without and as because but if nor or than that though whereas while whilst""".split()
)
_MASS_NOUNS = frozenset("water snow grass sand dirt mud ice food".split())


def repeats(tokens: Tokens) -> bool:
    """Whether a word or a phrase comes twice in a row."""
    return any(
        tokens[start : start + size] == tokens[start + size : start + 2 * size]
        for size in range(1, len(tokens) // 2 + 1)
        for start in range(len(tokens) - 2 * size + 1)
        if tokens[start] == tokens[start + size]
    )


def dangles(tokens: Tokens) -> bool:
    """Whether the last word is an article, a preposition or a conjunction."""
    return bool(tokens) and tokens[-1] in _LINKING_WORDS


def slips(tokens: Tokens) -> int:
    """In English, the wrong articles ("a umbrella", "in a water") and the echoes ("a cat on a cat")."""
    content = [token for token in tokens if token not in _LINKING_WORDS]
    count = len(content) - len(set(content))
    for article, word, following in zip(tokens, tokens[1:], [*tokens[2:], None], strict=False):
        if article == "a":
            count += takes_an(word) or (word in _MASS_NOUNS and (following is None or following in _LINKING_WORDS))
        elif article == "an":
            count += not takes_an(word) and word[0] not in "h0123456789"
    return count

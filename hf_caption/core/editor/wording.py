"""How a user wants captions worded: their detail, their keywords, and what they must not say. This needs no torch."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from ..errors import InputError
from ..lexicon import Lexicon

DETAILS = ("brief", "normal", "full")
MAX_BANNED = 20_000

Run = tuple[str, ...]  # some words in a row


def check_wording(detail: object = None, without: Any = None, neutral: object = False) -> None:
    if detail is not None and detail not in DETAILS:
        raise InputError(f"detail must be one of {', '.join(DETAILS)}, not {detail!r}.")
    if not isinstance(neutral, bool):
        raise InputError(f"neutral must be True or False, not {neutral!r}.")
    if without is None:
        return
    if not isinstance(without, list | tuple | set | frozenset) or not all(isinstance(each, str) for each in without):
        raise InputError(f"without must be a list of words and names, such as ['dog', 'red'], not {without!r:.60}.")
    if len(without) > MAX_BANNED:
        raise InputError(f"without holds {len(without):,} words and names, and the limit is {MAX_BANNED:,}.")


@lru_cache(maxsize=8)
def _banned_runs(without: frozenset[str], lexicon: Lexicon) -> frozenset[Run]:
    """Each word or name in lower case, with no article, and in both numbers."""
    plurals = {name.lower(): plural.lower() for name, plural in lexicon.names if plural}
    other_number = plurals | {plural: name for name, plural in plurals.items()}
    runs = set()
    for entry in without:
        words = unicodedata.normalize("NFC", entry).lower().split()
        text = " ".join(words[1:] if len(words) > 1 and words[0] in ("a", "an", "the", "some") else words)
        runs |= {text, f"{text}s", other_number.get(text, text)} if text else set()
    return frozenset(tuple(run.split()) for run in runs)


@lru_cache(maxsize=8)
def _banned_mask(banned: frozenset[Run], lexicon: Lexicon) -> np.ndarray:
    wording = Wording(banned=banned)
    entries = [*lexicon.words[: lexicon.vocab_size], *(name for name, _ in lexicon.names)]
    return np.array([wording.banned_at(entry.lower().split()) is not None for entry in entries])


@dataclass(frozen=True, kw_only=True)
class Wording:
    detail: str = "normal"
    banned: frozenset[Run] = frozenset()
    neutral: bool = False
    keywords: int = 0
    keeps_shape: bool = False  # the user gave the boxes, so no word may be left out
    has_length: bool = False  # the user gave a length, so only what makes no sense may be left out

    @classmethod
    def of(cls, lexicon: Lexicon, options: dict[str, Any]) -> Self:
        """From `generate`'s arguments."""
        has_length = options.get("length") is not None
        return cls(
            detail=options.get("detail") or ("full" if has_length else "normal"),
            banned=_banned_runs(frozenset(options.get("without") or ()), lexicon),
            neutral=bool(options.get("neutral")),
            keywords=options.get("keywords") or 0,
            keeps_shape=options.get("boxes") is not None,
            has_length=has_length,
        )

    @cached_property
    def _lengths(self) -> set[int]:
        return set(map(len, self.banned))

    def banned_at(self, words: Sequence[str]) -> int | None:
        """The place of the first word that begins something banned, or that is a banned word with a hyphen or 's."""
        for place, word in enumerate(words if self.banned else ()):
            runs = [tuple(words[place : place + length]) for length in self._lengths]
            if not self.banned.isdisjoint([*runs, *zip(word.removesuffix("'s").split("-"))]):
                return place
        return None

    def mask(self, lexicon: Lexicon) -> np.ndarray:
        """For each word of the vocabulary and then each name, whether it is banned."""
        return _banned_mask(self.banned, lexicon)

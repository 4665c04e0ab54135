"""Captions get published, so they quote nothing that looks like an e-mail address, a long number or a key."""

import re
import unicodedata

_YEARS = re.compile(r"\b(19|20)\d\d ?[-\u2013/] ?(19|20)?\d\d\b(?![-\u2013/ ]*\d)")
_PRIVATE = re.compile(
    r"""
    @ | [(\[]at[)\]]                                        # an e-mail address, even with a space misread into it
    | \d (?: (?: [-\u2013\s()./]{0,3} | , ) \d ){5}         # six digits, however they are grouped
    | (?=[a-z]*\d) (?=\d*[a-z]) [a-z\d]{10}                 # letters mixed with digits
    | (?: [a-z]+ \d+ ){3}
    | [a-z\d_+/=]{24}                                       # longer than a word
    | (?-i: [A-Z\d]{4,} (?: -[A-Z\d]{4,} ){2} )             # a licence key
    | \b (?: sk | pk | rk | hf | gh[opsur] | glpat | xox[a-z] ) [-_] \w | \b A[KS]IA [a-z\d]{8}
    | (?: pass(?:word|code|phrase)? | pwd | \bpin | secret | token | key | \bcode ) \s* (?: [:=] | is\b ) \s* \S
    | ://\S*[?#:]                                           # a link that may hold a login
    """,
    re.VERBOSE | re.IGNORECASE,
)


def is_private(text: str) -> bool:
    """A span of years, as in "Sales 2019-2024", is not a long number."""
    return bool(_PRIVATE.search(_YEARS.sub("years", unicodedata.normalize("NFKC", text))))


def holds(text: str, words: str) -> bool:
    """Whether a text has these as whole words, singular or plural, whatever their case and punctuation."""
    wanted, found = (" ".join(re.findall(r"\w+", each.casefold())) for each in (words, text))
    plural = re.sub("y$", "ies", wanted)
    return bool(wanted and re.search(rf"\b({wanted}(e?s)?|{plural})\b", found))

"""coco-caption's tokens without Java: Penn Treebank rules, in lower case, with punctuation dropped."""

import re
from functools import lru_cache

_LETTER = r"[^\W\d_]"
_PART = r"(?:[dol]'(?=[^\W_]{2}))?[^\W_]+"
_ABBREVIATIONS = (
    "mr|mrs|ms|dr|drs|prof|st|ste|mt|ft|ave|blvd|rd|ct|jr|sr|bros|inc|co|corp|ltd|vs|etc|dept|univ|lt|sgt|capt|col|gen|"
    "gov|sen|rev|jan|feb|apr|jun|jul|aug|sep|sept|oct|nov|dec|calif|fla|sq|est"
)
# At each place, the longest match wins, and of equals the first.
_RULES = tuple(
    re.compile(rule, re.IGNORECASE)
    for rule in (
        rf"{_LETTER}+?(?=n't(?!{_LETTER}))",
        rf"n't(?!{_LETTER})",
        rf"'(?:s|m|d|re|ve|ll)(?!{_LETTER})",
        rf"'n'|'(?:n|em|till?|cause|[2-9]0s)(?!{_LETTER})|'\d\d$",
        rf"{_LETTER}+[aeiouy]'[aeiou]{_LETTER}*|ol'|c'mon|s'mores|dunkin'|somethin'|li'l|y'(?={_LETTER})",
        rf"{_PART}(?:[-_]{_PART})*",
        rf"{_LETTER}[^\W_]*(?:[.!?]{_LETTER}[^\W_]*)+",
        r"[a-z0-9][a-z0-9.,]*(?:-[a-z0-9]+)+",
        r"[a-z0-9]+(?:-[a-z]+){0,2}(?:/[a-z0-9]+(?:-[a-z]+){0,2}){1,2}",
        r"[-+]?(?:\d*(?:[.:,]\d+)+|\d+)",
        r"(?-i:[A-Z]+(?:[&+][A-Z]+)+)",
        rf"(?:[a-z]\.)+|(?:{_ABBREVIATIONS})\.",
        rf"{_PART}(?:-{_PART})*\.(?=[,;:])",
        rf"[#@]{_LETTER}+",
        r"https?://[^\s\"<>|()]+[^\s\"<>|.!?(){},-]|[a-z0-9][\w.+-]*@[\w-]+(?:\.[\w-]+)+",
        r"\.{3,}|-{2,4}|[?!]+|\*+|_+|#+|.",
    )
)
_SPELLINGS = str.maketrans(
    {"\u2019": "'", "\u2018": "`", "\u201c": '"', "\u201d": '"', "\u2013": " -- ", "\u2014": " -- ", "\u2026": "..."}
)
_RENAMED = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-", "£": "#", "€": "$"}
_TWO_WORDS = {"cannot": 3, "gonna": 3, "gotta": 3, "wanna": 3, "lemme": 3, "gimme": 3}
# coco-caption lists brackets too, but in upper case, after it has lowered them: so they stay.
_DROPPED = re.compile(r"""['`"?!,:;]|\.+|-{1,4}""")


@lru_cache(maxsize=1 << 17)
def _split(chunk: str) -> tuple[str, ...]:
    """The tokens of a run of characters with no space in it."""
    tokens: list[str] = []
    at = 0
    while at < len(chunk):
        if chunk[at:].isalpha():
            end = len(chunk)
        else:
            matches = [rule.match(chunk, at) for rule in _RULES]
            end = matches[0].end() if matches[0] else max(match.end() for match in matches if match)
        token, at = chunk[at:end].lower(), end
        if cut := _TWO_WORDS.get(token):
            tokens += token[:cut], token[cut:]
        elif not _DROPPED.fullmatch(token):
            tokens.append(_RENAMED.get(token, token))
    return tuple(tokens)


def tokenize(caption: str) -> list[str]:
    if not caption.isascii():
        caption = caption.translate(_SPELLINGS)
    return [token for chunk in caption.replace("&amp;", "&").split() for token in _split(chunk)]

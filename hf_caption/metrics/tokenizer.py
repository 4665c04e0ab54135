"""coco-caption's tokens without Java: Penn Treebank rules, in lower case, with punctuation dropped."""

import re
from functools import lru_cache

_LETTER = r"[^\W\d_]"
# Accents and vowel signs that the tokenizer takes for letters, but not after a digit or a hyphen. They, and the symbols
# that it keeps as tokens, were found by giving it each character. It drops all others that are no letter or digit.
_MARKS = (
    "\u02c2-\u02c5\u02d2-\u02df\u02e5-\u036f\u0375\u0384\u0385\u03f6\u0483-\u0487\u055a-\u055f\u0591-\u05bd\u05bf\u05c1"
    "\u05c2\u05c4\u05c5\u05c7\u0615-\u061a\u064b-\u065e\u0670\u06d6-\u06ed\u06fd\u06fe\u070f\u0711\u0730-\u074c"
    "\u07a6-\u07b0\u07eb-\u07f3\u0900-\u0903\u093c\u093e-\u094e\u0951-\u0955\u0962\u0963\u0981-\u0983\u09bc"
    "\u09be-\u09c4\u09c7\u09c8\u09cb-\u09cd\u09d7\u09e2\u09e3\u0a01-\u0a03\u0a3c\u0a3e-\u0a4f\u0a81-\u0a83\u0abc"
    "\u0abe-\u0acf\u0b82\u0bbe-\u0bc2\u0bc6-\u0bc8\u0bca-\u0bcd\u0c01-\u0c03\u0c3e-\u0c56\u0d3e-\u0d44\u0d46-\u0d48"
    "\u0e31\u0e34-\u0e3a\u0e47-\u0e4e\u0eb1\u0eb4-\u0ebc\u0ec8-\u0ecd"
)
_SYMBOLS = (
    "\xa1\xa3\xa5-\xa9\xac\xae-\xb4\xb6-\xb9\xbf\xd7\xf7\u037e\u0387\u0589\u05be\u05c0\u05c3\u05c6\u05f3\u05f4"
    "\u0600-\u0603\u0606-\u060c\u0614\u061b\u061e\u061f\u066a\u066d\u06d4\u0700-\u070d\u07f6-\u07f8\u0964\u0965\u0e3f"
    "\u0e4f\u1fbd\u2016\u2017\u201a\u201e-\u2023\u2030-\u2038\u203b\u203e-\u2042\u2044\u2070\u2074-\u207e\u2080-\u208e"
    "\u20a4\u2100-\u214f\u2155-\u215e\u2190-\u2bff\u3001\u3002\u3012\u30fb\uff01-\uff65\uffe0\uffe1\uffe5\uffe6"
)
_HYPHENS = "\u058a\u2010\u2011"
_DECIMAL_POINTS = "\u066b\u066c"  # Arabic's
_WORD = rf"(?:{_LETTER}|[{_MARKS}])(?:[^\W_]|[{_MARKS}])*"
_LONGEST_TOKEN = 500  # without a bound, a long run with no space would take quadratic time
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
        rf"{_PART}(?:[-_{_HYPHENS}]{_PART})*",
        rf"{_WORD}(?:[.!?]{_WORD})*",
        r"[a-z0-9][a-z0-9.,]*(?:-[a-z0-9]+)+",
        r"[a-z0-9]+(?:-[a-z]+){0,2}(?:/[a-z0-9]+(?:-[a-z]+){0,2}){1,2}",
        rf"[-+]?(?:\d*(?:[.:,{_DECIMAL_POINTS}]\d+)+|\d+)",
        r"(?-i:[A-Z]+(?:[&+][A-Z]+)+)",
        rf"(?:[a-z]\.)+|(?:{_ABBREVIATIONS})\.",
        rf"(?:{_PART}(?:-{_PART})*|{_WORD})\.(?=[,;:])",
        rf"#(?:{_LETTER}|[{_MARKS}])+|@[a-z_][a-z_0-9]*",
        r"https?://[^\s\"<>|()]+[^\s\"<>|.!?(){},-]|[a-z0-9][\w.+-]*@[\w-]+(?:\.[\w-]+)+",
        r"\.{3,}|-{2,4}|[?!]+|\*+|_+|#+|.",
    )
)
_SPELLINGS = {"\u2019": "'", "\u2026": "...", "\xad": "", "¢": " cents "}
_SPELLINGS |= {"¼": " 1/4 ", "½": " 1/2 ", "¾": " 3/4 ", "⅓": " 1/3 ", "⅔": " 2/3 "} | dict.fromkeys("¤₠€", " $ ")
_SPELLINGS |= dict.fromkeys("\u2018\u201b\u2039\u203a", "`") | dict.fromkeys("\u201c\u201d«»", '"')
_SPELLINGS |= dict.fromkeys("\u2013\u2014\u2015", " -- ")
_RENAMED = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-", "£": "#"}
_TWO_WORDS = {"cannot": 3, "gonna": 3, "gotta": 3, "wanna": 3, "lemme": 3, "gimme": 3}
# coco-caption lists brackets too, but in upper case, after it has lowered them: so they stay.
_DROPPED = re.compile(rf"""['`"?!,:;{_HYPHENS}{_DECIMAL_POINTS}]|\.+|-{{1,4}}""")


@lru_cache(maxsize=1 << 17)
def _split(chunk: str) -> tuple[str, ...]:
    """The tokens of a run of characters with no space in it."""
    tokens: list[str] = []
    at = 0
    while at < len(chunk):
        if (rest := chunk[at : at + _LONGEST_TOKEN]).isalpha():
            end = at + len(rest)
        else:
            matches = [rule.match(chunk, at, at + _LONGEST_TOKEN) for rule in _RULES]
            end = matches[0].end() if matches[0] else max(match.end() for match in matches if match)
        token, at = chunk[at:end].lower(), end
        if cut := _TWO_WORDS.get(token):
            tokens += token[:cut], token[cut:]
        elif not _DROPPED.fullmatch(token):
            tokens.append(_RENAMED.get(token, token))
    return tuple(tokens)


@lru_cache(maxsize=1 << 16)
def _spelling(character: str) -> str:
    """What a character outside ASCII becomes before the rules apply."""
    if character in _SPELLINGS:
        return _SPELLINGS[character]
    is_word = (character.isalpha() or character.isdecimal()) and character <= "\uffff"
    if is_word or re.match(f"[{_MARKS}{_HYPHENS}{_DECIMAL_POINTS}]", character):
        return character
    return f" {character} " if re.match(f"[{_SYMBOLS}]", character) else " "


def tokenize(caption: str) -> list[str]:
    if not caption.isascii():
        caption = re.sub(r"[^\0-\x7f]", lambda match: _spelling(match[0]), caption)
    return [token for chunk in caption.replace("&amp;", "&").split() for token in _split(chunk)]

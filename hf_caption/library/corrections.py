"""What a person can do to a row. Each function gives the new row, marked as theirs."""

import re
from typing import Any

from ..core.errors import InputError
from ..inference.batching import Row
from ..inference.outputs.reading import REVIEWED, phrases_of


def with_caption(row: Row, caption: str, phrases: list[Row] | None = None) -> Row:
    """With the row's own caption, this accepts it."""
    if not caption.strip():
        raise InputError("A caption cannot be empty: type one.")
    new = row | {"caption": caption} | ({"phrases": phrases} if phrases else {}) | REVIEWED
    if not row.get("caption"):  # a person could see what the model could not
        new.pop("error", None)
    if not phrases_of(new):
        new.pop("phrases", None)
    return new


def without_keyword(row: Row, keyword: str) -> Row:
    keywords = [word for word in row.get("keywords") or () if word != keyword]
    return with_caption(row | {"keywords": keywords}, row.get("caption") or "")


def without_phrase(row: Row, place: int, settings: dict[str, Any]) -> Row:
    """The capital, the full stop, and the prefix and suffix of the run's `settings` stay."""
    phrases = [dict(each) for each in phrases_of(row)]
    if len(phrases) < 2 or not 0 <= place < len(phrases):
        raise InputError("That phrase cannot be dropped: type the caption instead.")
    dropped = phrases.pop(place)["text"]
    if place == 0:
        prefix = settings.get("prefix", "") if dropped.startswith(settings.get("prefix", "")) else ""
        phrases[0]["text"] = prefix + _in_case_of(dropped.removeprefix(prefix), phrases[0]["text"])
    elif place == len(phrases):
        suffix = settings.get("suffix", "") if dropped.endswith(settings.get("suffix", "")) else ""
        stop = "." if dropped.removesuffix(suffix).endswith(".") else ""
        phrases[-1]["text"] = phrases[-1]["text"].rstrip(",;.") + stop + suffix
    return with_caption(row, _joined(phrases), phrases)


class Replacement:
    """Whole words, in any letter case, in a caption and its keywords."""

    def __init__(self, old: str, new: str) -> None:
        if not old.strip():
            raise InputError("Type the word that is to be replaced.")
        words = r"\s+".join(map(re.escape, old.split()))
        self.pattern, self.new = re.compile(rf"(?<![\w-]){words}(?![\w-])", re.IGNORECASE), new.strip()
        self._has_own_case = old.strip()[0].isupper()

    def __call__(self, row: Row) -> Row | None:
        """None if the row has no such word, or would have no other."""
        caption, keywords = row.get("caption") or "", row.get("keywords") or []
        if not any(map(self.pattern.search, [caption, *keywords])) or not self._text(caption):
            return None
        if keywords:
            row = row | {"keywords": list(dict.fromkeys(filter(None, map(self._text, keywords))))}
        phrases = [each | {"text": text} for each in phrases_of(row) if (text := self._text(each["text"]))]
        return with_caption(row, self._text(caption), phrases)

    def _text(self, text: str) -> str:
        text = self.pattern.sub(lambda old: self.new if self._has_own_case else _in_case_of(old[0], self.new), text)
        return re.sub(r" (?=[.,])", "", " ".join(text.split())) if not self.new else text


def _in_case_of(old: str, new: str) -> str:
    return new[:1].upper() + new[1:] if old[:1].isupper() else new


def _joined(phrases: list[Row]) -> str:
    return " ".join(each["text"] for each in phrases)

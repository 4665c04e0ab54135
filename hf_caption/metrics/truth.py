"""Is a caption true of its photo? Whether it names the subject, and whether it invents an object.

Names match as whole words, singular or plural, in any letter case. A hyphen counts as a space.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path

from ..core.errors import InputError

_IRREGULAR = {"people": "person", "children": "child", "oxen": "ox", "feet": "foot", "teeth": "tooth"}
_IRREGULAR |= {"geese": "goose", "mice": "mouse", "lice": "louse", "cacti": "cactus", "fungi": "fungus"}
_PLURAL_ENDINGS = (
    (r"(?<=..)(?<!s)s$", ""),
    (r"(?<=[sxzho])es$", ""),
    (r"ies$", "y"),
    (r"ves$", "f"),
    (r"ves$", "fe"),
    (r"men$", "man"),
)


def _words(text: str) -> list[str]:
    text = unicodedata.normalize("NFC", text).casefold()
    return re.findall(r"[^\W_]+", re.sub(r"['\u2019]s\b", "", text))


@lru_cache(maxsize=1 << 16)
def _singulars(word: str) -> tuple[str, ...]:
    """The word, and then each word that it could be the plural of."""
    guesses = (re.sub(plural, singular, word) for plural, singular in _PLURAL_ENDINGS)
    return tuple(dict.fromkeys([word, _IRREGULAR.get(word, word), *guesses]))


def _forms(phrase: list[str]) -> list[tuple[str, ...]]:
    """Two phrases are the same but for number if they share one of these."""
    return [(*phrase[:-1], last) for last in _singulars(phrase[-1])]


def holds(caption: str, names: Iterable[str]) -> bool:
    """Whether the caption holds any of the names."""
    words = _words(caption)
    for name in filter(None, map(_words, names)):
        forms = set(_forms(name))
        phrases = (words[start : start + len(name)] for start in range(len(words) - len(name) + 1))
        if any(forms.intersection(_forms(phrase)) for phrase in phrases):
            return True
    return False


class ObjectWords:
    """The words for each of some objects, from text in CHAIR's format: a line an object, as in `dog, puppy, poodle`."""

    def __init__(self, text: str) -> None:
        self.objects: dict[tuple[str, ...], str] = {}
        for line in text.splitlines():
            phrases = [phrase for phrase in map(_words, re.split(r"[,;\t]", line)) if phrase]
            for phrase in phrases:
                for form in _forms(phrase):
                    self.objects.setdefault(form, " ".join(phrases[0]))
        if not self.objects:
            raise InputError("The list of objects is empty: give a line an object, with commas between its words.")
        self.longest = max(map(len, self.objects))
        self.first_words = {phrase[0] for phrase in self.objects}

    def mentioned(self, caption: str) -> set[str]:
        """The objects in a caption. The longest phrase wins, so that a hot dog is not a dog."""
        words, found, start = _words(caption), set(), 0
        while start < len(words):
            if self.first_words.isdisjoint(_singulars(words[start])):
                start += 1
                continue
            for length in range(min(self.longest, len(words) - start), 0, -1):
                if known := [form for form in _forms(words[start : start + length]) if form in self.objects]:
                    found.add(self.objects[known[0]])
                    break
            start += length
        return found


@cache
def coco_objects() -> ObjectWords:
    """COCO's 80 objects, with a model-written list of words for each."""
    return ObjectWords(Path(__file__).with_name("coco_objects.txt").read_text(encoding="utf-8"))


def invented_objects(caption: str, references: Iterable[str], objects: ObjectWords | None = None) -> set[str]:
    """The objects that the caption mentions and no reference does. They are COCO's 80 unless given."""
    objects = objects or coco_objects()
    invented = objects.mentioned(caption)
    for reference in references:
        if invented:
            invented -= objects.mentioned(reference)
    return invented

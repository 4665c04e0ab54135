"""What the names that the truth head has scored add to a draft: a surer subject, and keywords. This needs no torch."""

from collections.abc import Mapping
from typing import Any

from .english import ARTICLES, COLOURS, NEUTRAL, NUMBERS, PEOPLE, ROLES
from .phrasing import Grammar
from .rewording import Phrase, Word, texts, trust_of
from .wording import Wording


class Namer:
    def __init__(self, grammar: Grammar, least: Mapping[str, float], common_words: int) -> None:
        self.grammar, self.lexicon, self.least = grammar, grammar.lexicon, least
        self.common_words = common_words

    def renamed(self, phrases: list[Phrase], draft: Mapping[str, Any], wording: Wording) -> list[Phrase]:
        """The nearest name, where it is sure, in the place of a subject that is broader ("dog") or less sure."""
        (singular, plural), trust = self.lexicon.names[draft["keywords"][0]], draft["keyword_trust"][0]
        subject, *later = phrases
        groups = list(self.grammar.noun_groups(texts(subject), is_subject=True))
        said = f" {' '.join(word.text for phrase in phrases for word in phrase)} "
        is_said = any(f" {form.lower()} " in said for form in (singular, plural) if form)
        if is_said or not groups or not 0 < self.least["name"] <= trust:
            return phrases

        start, first, end = groups[-1]
        before, modifiers, head = subject[:start], subject[start:first], subject[first:end]
        if self._is_taught(head):
            return phrases
        is_one = bool(before) and before[-1].text in ARTICLES
        name = (singular if is_one or not plural else plural).split()
        is_broader = head[-1].text == name[-1].lower()
        is_less_sure = (
            len(groups) == 1 and trust_of(head) < min(trust, self.least["head"]) and head[-1].text not in PEOPLE
        )
        if not (is_broader or is_less_sure) or wording.banned_at([word.lower() for word in name]) is not None:
            return phrases

        number = [word for word in modifiers if word.text in NUMBERS and plural]
        words = [Word(word, trust if place == 0 else 1.0, head[-1].box) for place, word in enumerate(name)]
        goes_on = is_broader or (later and self.grammar.is_verb(later[0][0].text))  # a kitchen is not "on a counter"
        return [[*(before[:-1] if is_one and not plural else before), *number, *words], *(later if goes_on else ())]

    def _is_taught(self, head: Phrase) -> bool:
        """A word that is neither common nor a name came from fine-tuning: it is what the user calls the thing."""
        is_name = tuple(texts(head)) in self.lexicon.singulars
        return not is_name and self.lexicon.ids.get(head[-1].text, 0) >= self.common_words

    def keywords(self, phrases: list[Phrase], draft: Mapping[str, Any], wording: Wording) -> list[str]:
        """The sure names among those scored and the draft's heads, the surest first. "tabby cat" stands for "cat"."""
        scored = zip(draft["keywords"], draft["keyword_trust"], strict=True)
        found = {self.lexicon.names[name][0]: trust for name, trust in scored} | self._heads(phrases)
        sure = [name for name in sorted(found, key=lambda name: -found[name]) if found[name] >= self.least["keyword"]]
        if wording.neutral:
            sure = list(dict.fromkeys(NEUTRAL.get(name, name) for name in sure))
        sure = [
            name for name in sure if name.split()[-1] not in ROLES and wording.banned_at(name.lower().split()) is None
        ]
        return [name for name in sure if not any(other.endswith(f" {name}") for other in sure)][: wording.keywords]

    def _heads(self, phrases: list[Phrase]) -> dict[str, float]:
        """Each name that is a head in the draft, with the trust of its first mention."""
        found: dict[str, float] = {}
        for number, phrase in enumerate(phrases):
            for group in self.grammar.noun_groups(texts(phrase), is_subject=number == 0):
                head = phrase[group.head : group.end]
                name = self.lexicon.singulars.get(tuple(texts(head)))
                is_colour = head[0].text in COLOURS and len(head) == 1
                if name and not (head[0].is_pinned or is_colour) and self.grammar.can_end(head[-1].text):
                    found.setdefault(name, min(word.trust for word in head))
        return found

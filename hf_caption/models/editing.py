"""From a draft, in which each word has its chance of being true, to the caption that is given and its verdicts.

Both back ends and an exported model run this file, so it needs neither torch nor transformers.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from .english import ARTICLES, COLOURS, NEUTRAL, NUMBERS, PEOPLE, ROLES, SHADES
from .lexicon import KINDS, Lexicon, boxes_text, split_description
from .phrasing import Grammar, NounGroup
from .rewording import Phrase, Word, mend_articles, neutral, replaced, texts
from .tokens import BOX_TYPES, UNK
from .wording import Wording

EDITOR_SETTINGS = ("descriptions", "word_classes", "thresholds")
_PLACES = ("in", "on", "at")


class Editor:
    """Leaves out what is doubtful: a trait, a person's gender or role, or a whole phrase.

    Args:
        settings: A model's `EDITOR_SETTINGS`, which its config explains.
    """

    def __init__(self, lexicon: Lexicon, settings: Mapping[str, Any]) -> None:
        self.lexicon, self.grammar = lexicon, Grammar(lexicon, settings["word_classes"] or {})
        self.descriptions = [split_description(entry) for entry in settings["descriptions"]]
        self.thresholds = dict(settings["thresholds"] or {})

    def row(self, draft: Mapping[str, Any], wording: Wording, blank: str | None = None) -> dict[str, Any]:
        """One caption with its verdicts, from one row of a `Decoded` as lists. `blank` describes an empty picture."""
        words = self._words(draft)
        kind = "blank" if blank else KINDS[draft["kinds"]]
        phrases = [words[span] for span in self.grammar.phrases(texts(words))]
        if not wording.keeps_shape:
            phrases = self._described(phrases, draft, blank) or self._cut(self._named(phrases, draft, wording), wording)
            phrases = self._without(phrases, wording)
        if wording.neutral:
            phrases = neutral(phrases, wording.keeps_shape)
        phrases = [mend_articles(phrase) for phrase in phrases]

        kept = [word for phrase in phrases for word in phrase]
        trust = 0.0 if blank and wording.keeps_shape else _trust(kept)
        row: dict[str, Any] = {"caption": " ".join(word.shown for word in kept), "boxes": _boxes(kept, draft)}
        row |= {"trust": trust, "review": trust < self._least("review"), "kind": kind}
        row["phrases"] = [{"text": " ".join(word.shown for word in each), "trust": _trust(each)} for each in phrases]
        if wording.keywords:
            row["keywords"] = [] if blank else self._keywords(words, draft, wording)
        return row

    def _least(self, threshold: str) -> float:
        return self.thresholds.get(threshold, 0.0)

    def _words(self, draft: Mapping[str, Any]) -> Phrase:
        boxes = [box for box, length in enumerate(draft.get("box_lengths") or ()) for _ in range(length)]
        pins, words = draft.get("pins") or {}, []
        for place, (index, trust) in enumerate(zip(draft["sequences"], draft["word_trust"], strict=True)):
            if index > UNK or place in pins:
                shown = pins.get(place) or self.lexicon.words[index]
                words.append(Word(shown, trust, boxes[place] if boxes else 0, is_pinned=place in pins))
        return words

    # Pictures that are not photos.

    def _described(self, phrases: list[Phrase], draft: Mapping[str, Any], blank: str | None) -> list[Phrase] | None:
        """A blank picture is called so, and a screenshot, document, chart or logo by the surest of its descriptions."""
        kind, text = self.descriptions[draft["description"]]
        if not blank and (not draft["kinds"] or kind == "drawing"):
            return None
        first, *others = (blank or text).split()
        trust = 1.0 if blank else draft["description_trust"]
        return [[Word(first, trust, -1), *(Word(word, 1.0, -1) for word in others)]]

    # The subject's name.

    def _named(self, phrases: list[Phrase], draft: Mapping[str, Any], wording: Wording) -> list[Phrase]:
        """The nearest name, where it is sure, in the place of a broader head ("dog") or of a doubtful one."""
        (singular, plural), trust = self.lexicon.names[draft["keywords"][0]], draft["keyword_trust"][0]
        subject, *later = phrases
        groups = list(self.grammar.noun_groups(texts(subject), is_subject=True))
        said = f" {' '.join(word.text for phrase in phrases for word in phrase)} "
        is_said = any(f" {form.lower()} " in said for form in (singular, plural) if form)
        if is_said or not groups or wording.detail == "full" or trust < self.thresholds.get("name", math.inf):
            return phrases
        start, first, end = groups[-1]
        head, before = subject[first:end], subject[:start]
        is_plural = not before or before[-1].text not in ARTICLES
        name = (plural if is_plural and plural else singular).split()
        is_broader = head[-1].text == name[-1].lower()
        is_doubtful = _trust(head) < min(trust, self._least("head")) and head[-1].text not in PEOPLE
        if not (is_broader or is_doubtful) or wording.banned_at([word.lower() for word in name]) is not None:
            return phrases
        traits = [word for word in subject[start:first] if word.text in NUMBERS or word.text in COLOURS | {"and"}]
        if not COLOURS.isdisjoint(name) or not is_broader or "and" in texts(traits[:1] + traits[-1:]):
            traits = [word for word in traits if word.text in NUMBERS]
        words = [Word(word, trust if place == len(name) - 1 else 1.0, head[-1].box) for place, word in enumerate(name)]
        goes_on = is_broader or (later and self.grammar.is_verb(later[0][0].text))
        return [
            [*(before if plural else before[:-1] if not is_plural else before), *traits, *words],
            *(later if goes_on else ()),
        ]

    # Leaving out what is doubtful.

    def _cut(self, phrases: list[Phrase], wording: Wording) -> list[Phrase]:
        is_full = wording.detail == "full"
        subject, *later = phrases
        if not is_full and len(shorter := self._before_doubtful_of(subject)) < len(subject):
            subject, later = shorter, []
        kept, skipped = [subject if is_full else self._surer(subject, is_subject=True) or subject], None
        for phrase in () if wording.detail == "brief" else later:
            if skipped and not self._can_follow(phrase, skipped, len(kept)):
                break
            surer = phrase if is_full else self._surer(phrase, is_subject=False)
            least = self._least("sense" if wording.has_length else "phrase") if wording.has_length or not is_full else 0
            if surer and _trust(surer) >= least and self._reads_on(surer, kept):
                kept, skipped = [*kept, surer], None
            else:
                skipped = phrase
        while len(kept[0]) > 1 and kept[0][-1].text in self.grammar.openers | ARTICLES | {"of", "the"}:
            kept = [kept[0][:-1]]
        return kept

    def _before_doubtful_of(self, subject: Phrase) -> Phrase:
        """ "a diagram of a chart" is at least a diagram, though "a pile of" is nothing without the rest."""
        for place, word in enumerate(subject[1:-1], 1):
            if (
                word.text == "of"
                and self.grammar.can_end(subject[place - 1].text)
                and subject[-1].trust < self._least("head")
            ):
                return subject[:place]
        return subject

    def _can_follow(self, phrase: Phrase, skipped: Phrase, kept: int) -> bool:
        """After a gap, "on a plate" could seem to be said of the wrong thing. What the subject does or wears cannot."""
        skipped_clothes = kept == 1 and skipped[0].text in ("in", "wearing")
        return self.grammar.is_verb(phrase[0].text) or (skipped_clothes and phrase[0].text in _PLACES)

    def _reads_on(self, phrase: Phrase, kept: list[Phrase]) -> bool:
        """Whether a phrase is complete, and names nothing a second time."""
        words, before = texts(phrase), {word.text for each in kept for word in each}
        heads = [words[group.end - 1] for group in self.grammar.noun_groups(words, is_subject=False)]
        verbs = list(filter(self.grammar.is_verb, words[:1]))
        repeats = "another" not in words and "other" not in words and not before.isdisjoint(heads + verbs)
        repeats |= len(set(heads)) < len(heads)
        return not repeats and (self.grammar.can_end(words[-1]) or (words[-1] in COLOURS and words[-2] not in ARTICLES))

    def _surer(self, phrase: Phrase, is_subject: bool) -> Phrase | None:
        """The phrase less its doubtful traits, or None if it would then say nothing, as "on a background" does."""
        for group in reversed(list(self.grammar.noun_groups(texts(phrase), is_subject))):
            modifiers, head = self._sure_modifiers(phrase, group), phrase[group.head : group.end]
            if len(head) == 1 and head[0].text in self.grammar.described and not modifiers and not is_subject:
                return None
            phrase = [*phrase[: group.start], *self._sure_person(modifiers, head), *phrase[group.end :]]
        is_doubtful_verb = self.grammar.is_verb(phrase[0].text) and phrase[0].trust < self._least("trait")
        if not is_subject and is_doubtful_verb and texts(phrase[1:2]) in [[place] for place in _PLACES]:
            return phrase[1:]  # "a cat lying on a sofa" is at least on it
        return phrase

    def _sure_modifiers(self, phrase: Phrase, group: NounGroup) -> Phrase:
        """Traits that go together, as "black and white" and "dark blue" do, stay or go together."""
        traits: list[Phrase] = []
        for word in phrase[group.start : group.head]:
            before = traits[-1][-1].text if traits else ""
            if traits and (
                word.text == "and" or before == "and" or (word.text in COLOURS and before in COLOURS | SHADES)
            ):
                traits[-1].append(word)
            else:
                traits.append([word])
        doubtful = [
            each for each in traits if self.grammar.is_trait(each[0].text) and _trust(each) < self._least("trait")
        ]
        return [word for each in traits if each not in doubtful for word in each]

    def _sure_person(self, modifiers: Phrase, head: Phrase) -> Phrase:
        """A person whose role or gender is doubtful is a person or a child."""
        last = head[-1]
        if last.text in ROLES and last.trust < self._least("role"):
            traits = [word for word in modifiers if self.grammar.is_trait(word.text) and word.text != "sumo"]
            return [*traits, replaced(last, ROLES[last.text])]
        if len(head) == 1 and last.text in NEUTRAL and last.trust < self._least("trait"):
            return [*modifiers, replaced(last, NEUTRAL[last.text])]
        return modifiers + head

    def _without(self, phrases: list[Phrase], wording: Wording) -> list[Phrase]:
        """The decoder has avoided single words and whole names. This sees to runs of words, and to descriptions."""
        kept: list[Phrase] = []
        for phrase in phrases:
            if kept and wording.banned_at(texts([word for each in (*kept, phrase) for word in each])) is not None:
                break
            while (place := wording.banned_at(texts(phrase))) is not None:
                is_last = place == len(phrase) - 1
                phrase = phrase[:place] + ([replaced(phrase[place], "picture")] if is_last else phrase[place + 1 :])
                if is_last and wording.banned_at(texts(phrase)) is not None:
                    phrase = phrase[:-1]
            kept.append(phrase)
        return kept

    # Keywords.

    def _keywords(self, words: Phrase, draft: Mapping[str, Any], wording: Wording) -> list[str]:
        """The sure names, the surest first. "cat" is left out beside "tabby cat"."""
        found = self.candidate_keywords(words, draft)
        sure = [
            name for name in sorted(found, key=found.__getitem__, reverse=True) if found[name] >= self._least("keyword")
        ]
        if wording.neutral:
            sure = list(dict.fromkeys(NEUTRAL.get(name, name) for name in sure))
        sure = [name for name in sure if wording.banned_at(name.lower().split()) is None]
        return [name for name in sure if not any(other.endswith(f" {name}") for other in sure)][: wording.keywords]

    def candidate_keywords(self, words: Phrase, draft: Mapping[str, Any]) -> dict[str, float]:
        """The trust of each name that is a head in the draft, or that the model scored beside it."""
        scored = zip(draft["keywords"], draft["keyword_trust"], strict=True)
        found = {self.lexicon.names[name][0]: trust for name, trust in scored}
        for number, span in enumerate(self.grammar.phrases(texts(words))):
            phrase = words[span]
            for group in self.grammar.noun_groups(texts(phrase), is_subject=number == 0):
                head = phrase[group.head : group.end]
                name = self.lexicon.singulars.get(tuple(texts(head)))
                if name and not head[0].is_pinned and self.grammar.can_end(head[-1].text):
                    found[name] = min(word.trust for word in head)
        return {name: trust for name, trust in found.items() if name.split()[-1] not in ROLES}


def _trust(words: Sequence[Word]) -> float:
    return math.prod(word.trust for word in words)


def _boxes(words: Sequence[Word], draft: Mapping[str, Any]) -> str | None:
    """The boxes of the words that were kept. A description is one noun phrase."""
    if draft.get("box_types") is None:
        return None
    boxes = [word.box for word in words]
    types = [BOX_TYPES.index("NP") if box < 0 else draft["box_types"][box] for box in dict.fromkeys(boxes)]
    return boxes_text(types, map(boxes.count, dict.fromkeys(boxes)))

"""From a draft, in which each word has its chance of being true, to the caption that is given and its verdicts.

Both back ends and an exported model run this file, so it needs neither torch nor transformers.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ..lexicon import KINDS, Lexicon, boxes_text, split_description
from ..tokens import BOX_TYPES, UNK
from .cutting import Cutter
from .english import DRAWINGS, PEOPLE, PICTURES
from .naming import Namer
from .phrasing import Grammar
from .rewording import Phrase, Word, mend_articles, neutral, replaced, texts, trust_of, without_stutter
from .wording import Wording

EDITOR_SETTINGS = ("descriptions", "word_classes", "thresholds", "common_words")


class Editor:
    """`settings` holds a model's `EDITOR_SETTINGS`, which its config explains."""

    def __init__(self, lexicon: Lexicon, settings: Mapping[str, Any]) -> None:
        self.lexicon, self.grammar = lexicon, Grammar(lexicon, settings["word_classes"] or {})
        self.descriptions = [split_description(entry) for entry in settings["descriptions"]]
        self.least = defaultdict(float, settings["thresholds"] or {})
        self.cutter = Cutter(self.grammar, self.least)
        self.namer = Namer(self.grammar, self.least, settings["common_words"])

    def row(self, draft: Mapping[str, Any], wording: Wording, blank: str | None = None) -> dict[str, Any]:
        """One caption with its verdicts, from one row of a `Decoded` as lists. `blank` describes an empty picture."""
        words = self._words(draft) if wording.keeps_shape else without_stutter(self._words(draft))
        phrases = drafted = [words[span] for span in self.grammar.phrases(texts(words))]
        kind = "blank" if blank else self._kind(drafted[0], draft)
        if not wording.keeps_shape:
            if blank:
                phrases = [_given(blank.split(), 1.0)]
            elif kind in ("photo", "drawing"):
                phrases = self._cut(drafted, draft, wording)
            else:
                phrases = self._described(drafted[0], draft)
            phrases = self._without(phrases, wording)
        if wording.neutral:
            phrases = neutral(phrases, wording.keeps_shape)
        phrases = [mend_articles(phrase) for phrase in phrases]

        kept = [word for phrase in phrases for word in phrase]
        trust = 0.0 if blank and wording.keeps_shape else trust_of(kept)
        row: dict[str, Any] = {"caption": " ".join(word.shown for word in kept), "boxes": _boxes(kept, draft)}
        row |= {"trust": trust, "review": trust < self.least["review"], "kind": kind}
        row["phrases"] = [{"text": " ".join(word.shown for word in each), "trust": trust_of(each)} for each in phrases]
        if wording.keywords:
            row["keywords"] = self.namer.keywords(drafted, draft, wording) if not blank else []
        return row

    def _words(self, draft: Mapping[str, Any]) -> Phrase:
        boxes = [box for box, length in enumerate(draft.get("box_lengths") or ()) for _ in range(length)]
        pins, words = draft.get("pins") or {}, []
        for place, (index, trust) in enumerate(zip(draft["sequences"], draft["word_trust"], strict=True)):
            if index > UNK or place in pins:
                shown = pins.get(place) or self.lexicon.words[index]
                words.append(Word(shown, trust, boxes[place] if boxes else 0, is_pinned=place in pins))
        return words

    def _kind(self, subject: Phrase, draft: Mapping[str, Any]) -> str:
        """The nearest description must be sure, and the decoder must not be sure of an ordinary thing instead.

        People at a laptop are near to "a screenshot", and a cartoon to "a logo".
        """
        kind, words = KINDS[draft["kinds"]], texts(subject)
        is_drawing = not DRAWINGS.isdisjoint(words)
        is_thing = PICTURES.isdisjoint(words) and (words[-1] in PEOPLE or subject[-1].trust >= self.least["head"] > 0)
        if kind == "photo" or is_thing or draft["description_trust"] < self.least["kind"]:
            return "drawing" if is_drawing else "photo"
        return "drawing" if is_drawing and kind == "logo" else kind

    def _described(self, subject: Phrase, draft: Mapping[str, Any]) -> list[Phrase]:
        """The description, or the draft's subject where that goes on from it and is sure."""
        words = self.descriptions[draft["description"]][1].split()
        if texts(subject[: len(words)]) == words and trust_of(subject) >= self.least["description"] > 0:
            return self.cutter.sure([subject])
        return [_given(words, draft["description_trust"])]

    def _cut(self, phrases: list[Phrase], draft: Mapping[str, Any], wording: Wording) -> list[Phrase]:
        if wording.detail == "full":
            return self.cutter.whole(phrases, self.least["sense"] if wording.has_length else 0.0)
        phrases = phrases if wording.has_length else self.namer.renamed(phrases, draft, wording)
        return self.cutter.sure(phrases[:1] if wording.detail == "brief" else phrases)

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


def _given(words: list[str], trust: float) -> Phrase:
    """A phrase that the decoder did not write."""
    return [Word(word, 1.0 if place else trust, -1) for place, word in enumerate(words)]


def _boxes(words: Sequence[Word], draft: Mapping[str, Any]) -> str | None:
    """The boxes of the words that were kept. A description is one noun phrase."""
    if draft.get("box_types") is None:
        return None
    boxes = [word.box for word in words]
    types = [BOX_TYPES.index("NP") if box < 0 else draft["box_types"][box] for box in dict.fromkeys(boxes)]
    return boxes_text(types, map(boxes.count, dict.fromkeys(boxes)))

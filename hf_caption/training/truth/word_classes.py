"""Learn where phrases begin and end, from captions with a bar between their phrases. Plain ones teach a part of it."""

from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

from ...core.editor.english import AUXILIARIES, DETERMINERS, FUNCTION_WORDS, PREPOSITIONS
from ...data.vocabulary import make_tokenizer
from ...models.integration.processing import split_words

_LEAST_COUNT = 4
_OPENER = 0.2  # the share of a word's uses that must begin a phrase
_RARELY = 0.1
_AFTER_A_NOUN = PREPOSITIONS | AUXILIARIES


def word_classes(captions: Iterable[str]) -> dict[str, list[str]]:
    """The classes that `Grammar` takes."""
    tokenizer = make_tokenizer()
    uses, opens, ends, linked, bare = (Counter[str]() for _ in range(5))
    for caption in captions:
        for number, words in enumerate(split_words(tokenizer, phrase) for phrase in caption.split("|")):
            uses.update(words)
            opens.update(words[:1] if number else ())
            ends.update(words[-1:])
            linked.update(word for word, after in pairwise(words) if after in _AFTER_A_NOUN)
            bare.update(word for before, word in pairwise(words) if before in FUNCTION_WORDS)
            bare.update(word for word in words[1:2] if words[0] not in DETERMINERS)

    common = sorted(word for word, count in uses.items() if count >= _LEAST_COUNT)
    openers = {word for word in common if opens[word] >= _OPENER * uses[word]}
    # "a man | in a hat" may end after "man", and "sitting on a bench" may not after "sitting".
    finishes = {word: ends[word] + linked[word] * (word not in openers) for word in common}
    return {
        "openers": sorted(openers),
        "unfinished": [word for word in common if finishes[word] < _RARELY * uses[word]],
        "described": [word for word in common if bare[word] < _RARELY * ends[word] and ends[word] >= 2 * _LEAST_COUNT],
    }

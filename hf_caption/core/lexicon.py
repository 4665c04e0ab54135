"""An open vocabulary as text: its names and words, and the way from a model's numbers back to them.

This file needs neither torch nor transformers, so that an exported model can use it too.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property

from .tokens import BOX_TYPES, BYTE_TOKENS, PAD, UNK, takes_an

KINDS = ("photo", "screenshot", "document", "chart", "drawing", "logo")
NAME_SLOT = "{}"  # ends a description that goes on with the picture's nearest name


def split_name(entry: str) -> tuple[str, str]:
    """The singular and the plural in an entry of `config.names`. A name that takes no article has no plural."""
    singular, _, plural = entry.partition("|")
    return singular, plural


def split_description(entry: str) -> tuple[str, str]:
    """The kind and the caption in an entry of `config.descriptions`."""
    kind, _, caption = entry.partition("|")
    return kind, caption


def words_of(entries: Iterable[str]) -> list[str]:
    """The different words in some names or descriptions."""
    words = (word for entry in entries for word in entry.replace("|", " ").split())
    return [word for word in dict.fromkeys(words) if word != NAME_SLOT]


class Lexicon:
    """Each word has an id: its place in the vocabulary, or a place after it if only a user's own name holds it."""

    def __init__(self, vocabulary: Sequence[str], names: Sequence[str]) -> None:
        self.names = [split_name(entry) for entry in names]
        self.vocab_size = len(vocabulary)
        known = set(vocabulary)
        self.words = [*vocabulary, *(word for word in words_of(names) if word not in known)]
        self.ids = {word: index for index, word in enumerate(self.words)}

    def encode(self, text: str) -> list[int]:
        return [self.ids[word] for word in text.split()]

    def tables(self, least_width: int = 0) -> dict[str, list]:
        """What an encoder looks up: each name's two forms as padded ids, and whether each word takes "an"."""
        forms = [list(map(self.encode, name)) for name in self.names]
        width = max([least_width, *(len(form) for name in forms for form in name)])
        spellings = [[form + [PAD] * (width - len(form)) for form in name] for name in forms]
        return {"spellings": spellings, "takes_an": list(map(takes_an, self.words))}

    def text(self, ids: Iterable[int]) -> str:
        return " ".join(self.words[index] for index in ids if index > UNK)

    def keywords(self, names: Iterable[int], most: int) -> list[str]:
        """The text of at most `most` names. An index below 0 is no name."""
        return [self.names[index][0] for index in names if index >= 0][:most]

    @cached_property
    def singulars(self) -> dict[tuple[str, ...], str]:
        """The name that each singular or plural, as words in lower case, is a form of."""
        return {tuple(forms[form].lower().split()): forms[0] for form in (1, 0) for forms in self.names if forms[form]}

    def name_start(self, words: Sequence[str], end: int) -> int | None:
        """Where the longest name begins that ends just before the word at `end`."""
        return next((start for start in range(end) if tuple(words[start:end]) in self.singulars), None)

    def tokenizer_ids(self, words: Iterable[str]) -> list[int]:
        """Ids that the tokenizer decodes: a word that it lacks becomes its bytes, after those of a space."""
        result = []
        for word in words:
            if self.ids.get(word, self.vocab_size) < self.vocab_size:
                result.append(self.ids[word])
            else:
                result += [self.ids[BYTE_TOKENS[byte]] for byte in f" {word}".encode()]
        return result


def boxes_text(types: Iterable[int], lengths: Iterable[int]) -> str:
    return " ".join(f"{BOX_TYPES[kind]}:{length}" for kind, length in zip(types, lengths, strict=True) if length)

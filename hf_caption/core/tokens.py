"""The tokens and word classes that every vocabulary shares."""

# The first four ids of every vocabulary.
SPECIAL_TOKENS = ("<pad>", "<bos>", "<eos>", "<unk>")
PAD, BOS, EOS, UNK = range(4)

# An open vocabulary also holds a token for each byte, with which it spells any other word.
BYTE_TOKENS = tuple(f"<0x{value:02X}>" for value in range(256))

UNNAMED_TOKEN = "<token {}>"  # in a config, stands for a word that only the tokenizer was told of

BOX_TYPES = ("END", "NP", "VP", "CP")
END = 0

# The English words that a good caption may hold twice.
FUNCTION_WORDS = frozenset("a an the and of in on with at to is are his her its their".split())

_CONSONANT_SOUNDS = ("one", "uni", "use", "usb", "eu", "ewe", "ute", "uti", "uri", "uk")
_VOWEL_SOUNDS = ("hour", "honest", "heir", "mp3", "suv", "x-", "rv", "lcd", "8")


def takes_an(word: str) -> bool:
    """Whether the English article before this word is "an"."""
    word = word.lower()
    return word.startswith(_VOWEL_SOUNDS) or (word[:1] in "aeiou" and not word.startswith(_CONSONANT_SOUNDS))

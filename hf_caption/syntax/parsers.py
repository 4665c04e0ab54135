"""The sources of trees. Each takes captions as lists of words."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

from .dependencies import Word, dependency_tree
from .trees import Tree, letters, read_trees, spelling

Captions = Sequence[Sequence[str]]


class Parser(Protocol):
    identity: str | None  # changes whenever its trees might; None if they are not worth storing

    def parse(self, captions: Captions) -> Iterator[Tree]: ...


class MissingParserError(ImportError):
    """The message gives the command that installs what is missing."""


def load_spacy(name: str, **settings: Any) -> Any:
    try:
        import spacy
    except ImportError:
        raise MissingParserError(
            f"spaCy is not installed. Run: pip install spacy && python -m spacy download {name}"
        ) from None
    try:
        return spacy.load(name, **settings)
    except OSError:
        raise MissingParserError(
            f"spaCy's model {name} is not installed. Run: python -m spacy download {name}"
        ) from None


def sentences(nlp: Any, captions: Captions) -> Iterator[Any]:
    """Each caption as one spaCy sentence of just its words and a full stop, which parsers expect."""
    from spacy.tokens import Doc

    for words in captions:
        yield Doc(nlp.vocab, words=[*words, "."], sent_starts=[True] + [False] * len(words))


class SpacyParser:
    """Trees made from spaCy's dependency parse."""

    def __init__(self, model: str) -> None:
        self.nlp = load_spacy(model, exclude=["ner", "lemmatizer"])
        self.identity: str | None = f"spacy {model} {self.nlp.meta['version']}"

    def parse(self, captions: Captions) -> Iterator[Tree]:
        for doc in self.nlp.pipe(sentences(self.nlp, captions), batch_size=256):
            yield dependency_tree([Word(w.text, w.tag_.strip("()"), w.pos_, w.dep_, w.head.i) for w in doc])


class TreeFile:
    """Trees from a file of bracketed trees, matched to captions by their letters."""

    identity: str | None = None

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.trees = {spelling(tree): tree for tree in read_trees(path.read_text(encoding="utf-8-sig"))}
        except ValueError as error:
            raise ValueError(f"Cannot read the trees in {path}: {error}") from error

    def parse(self, captions: Captions) -> Iterator[Tree]:
        for words in captions:
            if (tree := self.trees.get("".join(map(letters, words)))) is None:
                raise ValueError(
                    f"{self.path} has no tree for the caption {' '.join(words)!r}: add one, or use a parser."
                )
            yield tree


def load_parser(name: str, spacy_model: str) -> Parser:
    """`name` is "spacy" or the path of a file of trees."""
    if name == "spacy":
        return SpacyParser(spacy_model)
    if not Path(name).is_file():
        raise ValueError(f"parser must be 'spacy' or a file of bracketed trees, and {name!r} is neither.")
    return TreeFile(Path(name))

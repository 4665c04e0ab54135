"""The sources of trees. Each takes captions as lists of words."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

from ..core.errors import InputError
from .chunks import Chunker
from .dependencies import Word, dependency_tree
from .trees import Tree, letters, read_trees, spelling

logger = logging.getLogger(__name__)

_BENEPAR_WORDS = 80  # it refuses long sentences, and only the start of a caption is trained on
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
        yield Doc(nlp.vocab, words=[*words, "."], sent_starts=[True, *[False] * len(words)])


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
            raise InputError(f"Cannot read the trees in {path}: {error}") from error

    def parse(self, captions: Captions) -> Iterator[Tree]:
        for words in captions:
            if (tree := self.trees.get("".join(map(letters, words)))) is None:
                raise InputError(
                    f"{self.path} has no tree for the caption {' '.join(words)!r}: add one, or use a parser."
                )
            yield tree


class BeneparParser:
    """The paper's constituency parser, as a spaCy component."""

    def __init__(self, model: str) -> None:
        try:
            import benepar  # noqa: F401  (importing it registers the component)
            import spacy
        except ImportError:
            raise MissingParserError("benepar is not installed. Run: pip install benepar") from None
        from transformers import T5Tokenizer

        if not hasattr(T5Tokenizer, "build_inputs_with_special_tokens"):  # transformers 5 dropped it; benepar calls it
            T5Tokenizer.build_inputs_with_special_tokens = lambda self, ids: [*ids, self.eos_token_id]  # type: ignore[attr-defined]
        self.nlp = spacy.blank("xx")  # the captions come split, and benepar tags them itself
        try:
            self.nlp.add_pipe("benepar", config={"model": model})
        except LookupError:
            command = f"""python -c "import benepar; benepar.download('{model}')" """.strip()
            raise MissingParserError(f"benepar's model {model} is not installed. Run: {command}") from None
        files = Path(model).glob("*") if Path(model).is_dir() else filter(Path.exists, [Path(model)])
        self.identity: str | None = f"benepar {model} {max((file.stat().st_mtime_ns for file in files), default='')}"

    def parse(self, captions: Captions) -> Iterator[Tree]:
        from spacy.tokens import Doc

        for start in range(0, len(captions), 256):  # benepar batches the sentences of one document
            cut = [words[:_BENEPAR_WORDS] for words in captions[start : start + 256]]
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", message=".*does not define `arg_constraints`")
                doc = self.nlp(Doc.from_docs(list(sentences(self.nlp, cut))))
            for sentence in doc.sents:
                yield next(read_trees(sentence._.parse_string))


def load_parser(name: str, model: str | None = None) -> Parser:
    """`name` is auto, spacy, benepar, chunks or the path of a file of trees. `model` is spaCy's or benepar's."""
    if name in ("auto", "spacy"):
        try:
            return SpacyParser(model or "en_core_web_sm")
        except MissingParserError as error:
            if name == "spacy" or model is not None:
                raise
            logger.warning(f"With no parser, boxes come from a rough rule, and steer less well. {error}")
            return Chunker()
    if name == "benepar":
        return BeneparParser(model or "benepar_en3")
    if name == "chunks":
        return Chunker()
    if not Path(name).is_file():
        raise InputError(
            f"parser must be auto, spacy, benepar, chunks or a file of trees, and {name!r} is none of these."
        )
    return TreeFile(Path(name))

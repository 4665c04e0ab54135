"""What we wrote in a file, noted in that file. Whatever differs from the note is the user's doing."""

import hashlib
import json
from dataclasses import asdict, dataclass, field

from .exiftool import Tags
from .tags import ALT_TEXT, DESCRIPTION, KEYWORD_LISTS, KEYWORDS, OUR_NAME, RECORD, WRITER, leaf, text_of, values_of

NOT_OURS = ""


def digest(text: str) -> str:
    """The record holds no words, so none that the user deletes stays in the file."""
    return hashlib.sha256(text.strip().encode(errors="replace")).hexdigest()[:12]


@dataclass
class Record:
    """Every text in it is a `digest`.

    Attributes:
        texts: What we last wrote in each tag, or `NOT_OURS` where we found the user's text.
        captions: Every caption that we wrote, by which we know the copies that programs make.
        keywords: The keywords that we added. None until a run has brought any.
        seen: The leaf of every keyword that the file has had, less those that we took back.
        reviewed: A person accepted or wrote the caption.
        closed: Keywords were written with no record, so there is no telling which the user has deleted.
    """

    texts: dict[str, str] = field(default_factory=dict)
    captions: list[str] = field(default_factory=list)
    keywords: list[str] | None = None
    seen: list[str] = field(default_factory=list)
    reviewed: bool = False
    closed: bool = False

    @property
    def has_row(self) -> bool:
        return bool(self.captions) or self.reviewed or self.keywords is not None

    def as_text(self) -> str:
        return json.dumps(asdict(self), sort_keys=True, separators=(",", ":"))


class Metadata:
    """The tags of a photo or a sidecar, with their record."""

    def __init__(self, tags: Tags) -> None:
        self.tags = tags
        self.record = _read_record(tags) if RECORD in tags else _infer_record(tags)
        self.lists = {tag: words for tag in KEYWORD_LISTS if (words := values_of(tags, tag))}
        self.leaves = {digest(leaf(word)) for words in self.lists.values() for word in words}

    def our_text(self, tag: str) -> str | None:
        """The tag's text, if it is still as we wrote it."""
        text = text_of(self.tags, tag)
        return text if text and digest(text) == self.record.texts.get(tag) else None

    def our_keywords(self) -> list[str]:
        """Those that we added, and that the user has neither moved nor taken off any list."""
        first = next(iter(self.lists.values()), [])
        added = [word for word in first if digest(word) in (self.record.keywords or ())]
        return [word for word in added if all(word in words for words in self.lists.values())]

    def deleted_keywords(self) -> set[str]:
        return set(self.record.seen) - self.leaves


def _read_record(tags: Tags) -> Record:
    try:
        return Record(**json.loads(tags[RECORD][0]))
    except (ValueError, TypeError):  # damaged, or a later version's: nothing counts as ours
        return Record(dict.fromkeys((DESCRIPTION, ALT_TEXT), NOT_OURS), closed=True)


def _infer_record(tags: Tags) -> Record:
    """The first release kept no record. It named itself as the writer, and gave both texts the same words."""
    texts = {tag: text_of(tags, tag) for tag in (DESCRIPTION, ALT_TEXT)}
    if tags.get(WRITER) != [OUR_NAME]:
        return Record(closed=all(texts.values()) and KEYWORDS in tags)
    if (caption := texts[DESCRIPTION]) and caption == texts[ALT_TEXT]:
        return Record(dict.fromkeys(texts, digest(caption)), [digest(caption)], closed=True)
    return Record({tag: NOT_OURS for tag, text in texts.items() if not text}, closed=True)

"""What every reader fills: images with their captions, and a count of each repair and drop."""

import os
import random
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from ...core.errors import InputError

MAX_FIELD = 100_000  # characters in a caption or a cell
SPLITS = ("train", "validation", "test")
_SPLIT_NAMES = {"train": "train", "training": "train", "restval": "train", "test": "test", "testing": "test"}
_SPLIT_NAMES |= dict.fromkeys(("validation", "val", "valid", "dev"), "validation")


class ContentError(InputError):
    """A fault that is found where the file's name is not known. `naming` adds the name."""


@contextmanager
def naming(source: object) -> Iterator[None]:
    try:
        yield
    except ContentError as error:
        raise InputError(f"{source}: {error}") from None


def check_length(length: int) -> None:
    if length > MAX_FIELD:
        raise ContentError(f"A field is longer than the limit of {MAX_FIELD:,} characters: shorten or remove it.")


def split_named(name: str) -> str | None:
    """The standard name of a split, or None if this names none."""
    return _SPLIT_NAMES.get(unicodedata.normalize("NFKC", name).strip(" \t.").lower())


def split_in_path(path: Path) -> str | None:
    """The split that a relative path names last, as in `val2017/x.txt` or `Flickr_8k.devImages.txt`."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", path.as_posix())
    return next(filter(None, map(split_named, reversed(words))), None)


@dataclass(slots=True)
class Entry:
    image_id: int | str
    image: str | Path  # a name as the captions give it, until its file has been found
    split: str | None
    folder: Path | None  # of the file that names it
    first_id: str  # before an embedded image was named, or twins were told apart; it orders the seeded split
    captions: list[str] = field(default_factory=list)


@dataclass
class Collection:
    entries: dict[tuple, Entry] = field(default_factory=dict)
    repairs: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # what was done, and to what

    def note(self, repair: str, subject: object) -> None:
        self.repairs[repair].append(str(subject))

    def entry(self, image_id: int | str, image: str | Path, split: str | None, folder: Path | None) -> Entry:
        key = split, folder, image
        if key not in self.entries:
            self.entries[key] = Entry(image_id, image, split, folder, str(image_id))
        return self.entries[key]

    def add(self, entry: Entry, caption: object) -> None:
        text = "" if caption is None else str(caption).strip()
        check_length(len(text))
        if not any(map(str.isalnum, text)):
            self.note("empty captions dropped", entry.image_id)
            return
        if len(text.splitlines()) > 1:
            self.note("captions with line breaks joined", entry.image_id)
        entry.captions.append(unicodedata.normalize("NFC", " ".join(text.split())))

    def drop(self, entry: Entry, repair: str) -> None:
        self.note(repair, entry.image_id)
        entry.captions = []

    def kept(self) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.captions]

    def tell_apart(self) -> None:
        """Give ids of their own to different images that go by one name, such as `1.jpg` in two folders."""
        namesakes = defaultdict(list)
        for entry in self.entries.values():
            namesakes[entry.split, entry.image_id].append(entry)
        for entries in (entries for entries in namesakes.values() if len(entries) > 1):
            common = os.path.commonpath([entry.folder for entry in entries if entry.folder] or [Path()])
            for entry in entries:
                if entry.image_id == entry.image and entry.folder:
                    entry.image_id = (entry.folder.relative_to(common) / entry.first_id).as_posix()
                elif entry.first_id != str(entry.image_id):
                    entry.image_id = entry.first_id

    def merge_twins(self) -> None:
        """Make one entry of those that name the same file, and keep held-out images out of training."""
        first: dict[tuple, Entry] = {}
        for entry in self.kept():
            image = entry.image if isinstance(entry.image, Path) else (entry.folder, entry.image)
            if (twin := first.setdefault((entry.split, image), entry)) is not entry:
                twin.captions, entry.captions = twin.captions + entry.captions, []
        for (split, image), entry in first.items():
            if split == "train" and isinstance(image, Path) and any((other, image) in first for other in SPLITS[1:]):
                self.drop(entry, "training images dropped because they are held out too")

    def settle_splits(self) -> None:
        """Drop the images that the split lists leave out. With no lists at all, make a seeded split by image."""
        entries = self.kept()
        if any(entry.split for entry in entries):
            for entry in entries:
                if entry.split is None:
                    self.drop(entry, "images in no split list dropped")
            return
        entries.sort(key=lambda entry: entry.first_id)
        random.Random(0).shuffle(entries)
        held_out = min(len(entries) // 10, 5000)
        for index, entry in enumerate(entries):
            entry.split = "validation" if index < held_out else "test" if index < 2 * held_out else "train"
            self.note("images given a seeded split, which is not a standard one", entry.image_id)

"""Find the file of each image that a caption file names."""

import os
import unicodedata
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from ..files import walk_files
from ..models.errors import InputError
from ..models.images import IMAGE_SUFFIXES
from .collection import Collection, Entry, split_in_path


def is_image_name(text: str) -> bool:
    """Also true of Flickr's `name.jpg#0`."""
    return os.path.splitext(text.strip().rstrip("0123456789").removesuffix("#"))[1].lower() in IMAGE_SUFFIXES


def _folded(name: str) -> str:
    """macOS stores an accent apart from its letter, and a spreadsheet does not."""
    return unicodedata.normalize("NFC", name).lower()


class _Finder:
    def __init__(self, root: Path, beside_captions: bool) -> None:
        self.root, self.beside_captions = root, beside_captions

    @cached_property
    def by_name(self) -> dict[str, list[Path]]:
        """Every image under the root, by its name with and without the ending, in lower case."""
        index = defaultdict(list)
        for path in walk_files(self.root):
            if path.suffix.lower() in IMAGE_SUFFIXES:
                index[_folded(path.name)].append(path)
                index[_folded(path.stem)].append(path)
        return index

    def places(self, entry: Entry) -> list[Path]:
        folders = [entry.folder, self.root] if entry.folder and self.beside_captions else [self.root]
        return [folder / str(entry.image).replace("\\", "/") for folder in dict.fromkeys(folders)]

    def find(self, entry: Entry) -> Path | None:
        places = self.places(entry)
        for path in places:
            if os.path.isfile(path):
                return path
        found = self.by_name.get(_folded(places[0].name), [])
        if len(found) > 1:
            tail = "/" + _folded(str(entry.image).replace("\\", "/"))
            found = [path for path in found if _folded(path.as_posix()).endswith(tail)] or found
            found = [
                path for path in found if split_in_path(path.parent.relative_to(self.root)) == entry.split
            ] or found
        if len(found) > 1:
            raise InputError(
                f"The image {entry.image} could be {found[0]} or {found[1]}: name the folder with --images."
            )
        return found[0] if found else None


def find_images(collection: Collection, root: Path, beside_captions: bool) -> None:
    """Turn names into files under `root`. A few missing images are dropped; if most are, something is wrong."""
    finder, entries, missing = _Finder(root, beside_captions), collection.kept(), []
    for entry in entries:
        if isinstance(entry.image, str):
            if path := finder.find(entry):
                entry.image = path
            else:
                missing.append(entry)
    if not missing:
        return
    tried = f"tried {', '.join(map(str, finder.places(missing[0])))} and all folders under {root}"
    if len(missing) > len(entries) / 2:
        raise InputError(
            f"{len(missing):,} of {len(entries):,} images are missing ({tried}): name their folder with --images."
        )
    repair = f"missing images dropped with their {sum(len(entry.captions) for entry in missing):,} captions ({tried})"
    for entry in missing:
        collection.drop(entry, repair)

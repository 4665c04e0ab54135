"""Find the file of each image that a caption file names, and drop the images that are missing or broken."""

import os
import re
import unicodedata
import zlib
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from tqdm import tqdm

from ...core.errors import InputError
from ...core.pictures.images import IMAGE_SUFFIXES, ImageError, check_image
from ...files import walk_files
from .collection import Collection, Entry, split_in_path

_COCO_2014_PREFIX = re.compile(r"^coco_(train|val)2014_")  # COCO 2017 has the same photos, named without it


def is_image_name(text: str) -> bool:
    """Also true of Flickr's `name.jpg#0`."""
    return os.path.splitext(text.strip().rstrip("0123456789").removesuffix("#"))[1].lower() in IMAGE_SUFFIXES


def is_url(text: str) -> bool:
    return re.fullmatch(r"https?://\S+", text.strip()) is not None


def folded(name: str) -> str:
    """A name as Windows and macOS compare it. macOS stores an accent apart from its letter, and a table does not."""
    return unicodedata.normalize("NFC", name).lower().replace("\\", "/")


def aliases(file_name: str) -> list[str]:
    """What a caption file may call an image: its name, its stem, or the number in `COCO_val2014_000000000042.jpg`."""
    name = folded(file_name)
    stem = os.path.splitext(name)[0]
    number = re.fullmatch(r"(?:coco_\w+_)?0*(\d+)", stem)
    return list(dict.fromkeys([name, stem, number[1] if number else stem]))


class _Finder:
    def __init__(self, root: Path, beside_captions: bool) -> None:
        self.root, self.beside_captions = root, beside_captions

    @cached_property
    def files(self) -> list[Path]:
        return [path for path in walk_files(self.root) if not path.suffix or path.suffix.lower() in IMAGE_SUFFIXES]

    @cached_property
    def folders(self) -> set[Path]:
        return {path.parent for path in self.files}

    @cached_property
    def by_name(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path in self.files:
            for alias in aliases(path.name):
                index[alias].append(path)
        return index

    @cached_property
    def by_checksum(self) -> dict[str, list[Path]]:
        """Conceptual Captions' download scripts name a file by its row's number and the CRC-32 of its URL."""
        index = defaultdict(list)
        for path in self.files:
            index[path.stem.rpartition("_")[2]].append(path)
        return index

    def places(self, entry: Entry) -> list[Path]:
        folders = [entry.folder, self.root] if entry.folder and self.beside_captions else [self.root]
        return [folder / str(entry.image).replace("\\", "/") for folder in dict.fromkeys(folders)]

    def at_its_place(self, entry: Entry) -> Path | None:
        return next(filter(os.path.isfile, self.places(entry)), None)

    def elsewhere(self, entry: Entry) -> Path | None:
        name = str(entry.image)
        found = self.by_checksum.get(str(zlib.crc32(name.encode())), []) if is_url(name) else []
        if found and len({path.read_bytes() for path in found}) > 1:  # two URLs have this checksum
            return None
        file_name = folded(name).rpartition("/")[2]
        found = found[:1] or self.by_name.get(file_name, [])
        found = found or self.by_name.get(_COCO_2014_PREFIX.sub("", file_name), [])
        if "/" in folded(name).removeprefix("./") and not is_url(name):
            # Where the folder that it names holds images, a namesake in another folder is another picture.
            folders = [place.parent for place in self.places(entry) if place.parent in self.folders]
            found = [path for path in found if path.parent in folders] if folders else found
        if len(found) > 1:
            tail = "/" + folded(name)
            found = [path for path in found if tail + "." in folded(path.as_posix()) + "."] or found
            found = [
                path for path in found if split_in_path(path.parent.relative_to(self.root)) == entry.split
            ] or found
        if len(found) > 1:
            raise InputError(f"The image {name} could be {found[0]} or {found[1]}: name the folder with --images.")
        return found[0] if found else None


def _locate(finder: _Finder, entries: list[Entry]) -> list[Path | None]:
    """Each entry's file. One that is not at its place never takes the file of a namesake from another folder."""
    exact = [finder.at_its_place(entry) for entry in entries]
    found = [path or finder.elsewhere(entry) for entry, path in zip(entries, exact, strict=True)]
    if exact == found:
        return found
    stated = defaultdict(set)  # for each file, where its entries say that it is
    for entry, exact_path, path in zip(entries, exact, found, strict=True):
        folder = (exact_path or finder.places(entry)[0]).parent
        stated[path].add(entry.image if is_url(str(entry.image)) else folded(str(folder)))
    return [
        exact_path or (path if len(stated[path]) <= 1 else None) for exact_path, path in zip(exact, found, strict=True)
    ]


def find_images(collection: Collection, root: Path, beside_captions: bool) -> None:
    """Turn names into files under `root`. A few missing images are dropped; if most are, something is wrong."""
    finder, entries, missing = _Finder(root, beside_captions), collection.kept(), []
    named = [entry for entry in entries if isinstance(entry.image, str)]
    for entry, path in zip(named, _locate(finder, named), strict=True):
        if path is None:
            missing.append(entry)
        else:
            entry.image = path
    if not missing:
        return
    tried = f"tried {', '.join(map(str, finder.places(missing[0])))} and all folders under {root}"
    remedy = "name their folder with --images"
    if is_url(str(missing[0].image)):
        tried = f"looked under {root} for a download of {missing[0].image}"
        remedy = "download them, as img2dataset does, and pass the folder that it writes"
    if len(missing) > len(entries) / 2:
        raise InputError(f"{len(missing):,} of {len(entries):,} images are missing ({tried}): {remedy}.")
    repair = f"missing images dropped with their {sum(len(entry.captions) for entry in missing):,} captions ({tried})"
    for entry in missing:
        collection.drop(entry, repair)


def drop_unreadable(collection: Collection) -> None:
    """A quick check. Damage that only decoding shows is found later, by the feature cache."""
    for entry in tqdm(collection.kept(), desc="Checking images", leave=False, delay=2, disable=None):
        try:
            check_image(entry.image)
        except ImageError as error:
            cause = str(error).removeprefix("Cannot read the image ")
            is_embedded = entry.first_id != str(entry.image_id)
            collection.note("unreadable images dropped", f"{entry.image_id} at {cause}" if is_embedded else cause)
            entry.captions = []

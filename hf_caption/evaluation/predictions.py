"""Read a file of predictions, and find the reference image that each one is about."""

import filecmp
import logging
import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..data.formats.collection import Entry, check_length, naming
from ..data.formats.photos import aliases, folded, is_image_name, is_url
from ..data.formats.records import id_of
from ..data.formats.text import load_json, plain_suffix, read_columns
from ..files import PathLike

logger = logging.getLogger(__name__)

Predictions = PathLike | Mapping[Any, str]


def _some(ids: Sequence[str]) -> str:
    return ", ".join(ids[:3]) + (f" and {len(ids) - 3:,} more" if len(ids) > 3 else "")


def _read_pairs(path: Path) -> list[tuple[Any, Any]]:
    rows = read_columns(path, "caption") if plain_suffix(path) in (".csv", ".tsv") else load_json(path)
    try:
        failed = [str(row["image"]) for row in rows if row.get("error") and not row.get("caption")]
        captioned = [row for row in rows if row.get("caption") or not row.get("error")]
        pairs = [(row["image_id" if "image_id" in row else "image"], row["caption"]) for row in captioned]
    except (KeyError, TypeError, AttributeError):
        raise InputError(f'{path} must be a list of {{"image_id": ..., "caption": ...}}, each with both.') from None
    if failed:
        logger.warning(f"{path}: {len(failed):,} error rows skipped, of {_some(failed)}")
    return pairs


def read_predictions(source: Predictions) -> dict[str, str]:
    """COCO's result format, or the rows of `hf-caption caption`, whose ids are then file names."""
    pairs = list(source.items()) if isinstance(source, Mapping) else _read_pairs(Path(source))
    pairs = [(str(id_of(key)), text) for key, text in pairs]
    if not pairs:
        raise InputError("There are no predictions to score.")
    if twice := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise InputError(f"Duplicate predictions for the images {_some(twice)}: keep one for each.")
    if odd := [key for key, text in pairs if not isinstance(text, str)]:
        raise InputError(f"The predictions for the images {_some(odd)} are not text.")
    with naming("The predictions" if isinstance(source, Mapping) else os.fspath(source)):
        check_length(max(len(text) for _, text in pairs))
    return {key: unicodedata.normalize("NFC", text) for key, text in pairs}


def _endings(path: str) -> Iterator[str]:
    """`a/b/c.jpg`, `b/c.jpg` and `c.jpg`."""
    parts = folded(path).split("/")
    return ("/".join(parts[start:]) for start in range(len(parts)))


class _Index:
    """Finds references by their id, or by as much of the end of their path as possible."""

    def __init__(self, references: Sequence[Entry]) -> None:
        self.by_id: dict[str, set[int]] = defaultdict(set)
        self.by_ending: dict[str, set[int]] = defaultdict(set)
        for place, entry in enumerate(references):
            image_id = str(entry.image_id)
            self.by_id[image_id].add(place)
            path = os.path.normpath(os.path.join(entry.folder or "", entry.image))
            for ending in (*_endings(path), *(_endings(image_id) if is_image_name(image_id) else ())):
                self.by_ending[ending].add(place)

    def places(self, key: str) -> set[int]:
        endings = list(_endings(os.path.normpath(key)))
        on_disk = [folded(os.path.abspath(key))] if len(endings) > 1 else []
        candidates = (*on_disk, *endings, *aliases(endings[-1]))
        by_path = next(filter(None, map(self.by_ending.get, candidates)), set())
        by_id = self.by_id.get(key, set())
        return by_id & by_path or by_id | by_path


def _may_be_another(key: str, entry: Entry) -> bool:
    """Whether a prediction's path shares only its name with the reference. Files that are both here settle it."""
    written = entry.image if isinstance(entry.image, str) else str(entry.image_id)
    own_folder, their_folder = (folded(name).removeprefix("./").split("/")[-2:-1] for name in (key, written))
    if not own_folder or key == str(entry.image_id):
        return False
    file = os.path.join(entry.folder or "", entry.image)
    if os.path.isfile(key) and os.path.isfile(file):
        return not (os.path.samefile(key, file) or filecmp.cmp(key, file, shallow=False))
    return bool(their_folder) and own_folder != their_folder and not is_url(written)


def match(predictions: dict[str, str], references: Sequence[Entry], subset: bool) -> dict[int, str]:
    """Each caption by its reference's place, in order. Without `subset`, they must cover each split that they touch."""
    index = _Index(references)
    found = {key: sorted(index.places(key)) for key in predictions}
    if unknown := [key for key, places in found.items() if not places]:
        raise InputError(f"Unknown images in the predictions: {_some(unknown)}. Are these the right references?")
    for key, places in found.items():
        if len(places) > 1:
            rivals = [os.path.join(references[place].folder or "", references[place].image) for place in places[:2]]
            raise InputError(
                f"The prediction for {key} fits several reference images, such as {' and '.join(rivals)}: "
                "pass --split, or give more of its path."
            )
    keys = {places[0]: key for key, places in found.items()}
    if twice := [key for key, places in found.items() if keys[places[0]] != key]:
        raise InputError(f"Duplicate predictions for the images {_some(twice)}.")
    if unsure := [
        f"{key} and {references[at].image}" for at, key in keys.items() if _may_be_another(key, references[at])
    ]:
        raise InputError(
            f"Some predictions share only a file name with their references: {_some(unsure)}. If these are the "
            "same pictures, give the predictions the references' paths or ids, or file names with no folder."
        )
    splits = {references[place].split for place in keys}
    missing = [str(entry.image_id) for at, entry in enumerate(references) if entry.split in splits and at not in keys]
    if missing and not subset:
        raise InputError(f"Missing predictions for the images {_some(missing)}: add them, or pass --subset.")
    return {place: predictions[keys[place]] for place in sorted(keys)}

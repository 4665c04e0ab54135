"""A reader for each kind of caption file."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ...core.errors import InputError
from ...core.pictures.images import IMAGE_SUFFIXES
from ...files import read_text
from .collection import Collection, naming, split_in_path
from .records import Choices, NoCaptionsError, add_captions, add_records, captions_in, find_columns, id_of
from .shards import read_shard
from .tables import read_table
from .text import load_json, plain_suffix, read_source

_TOKEN_LINE = re.compile(r"([^\t]+)#\d+\t([^\t]*)")
_UNREAD = dict.fromkeys((".xlsx", ".xls", ".ods", ".numbers"), "a spreadsheet's own format: save it as CSV")
_UNREAD |= dict.fromkeys((".zip", ".7z", ".rar", ".bz2", ".xz", ".zst"), "an archive: unpack it, and pass the folder")
_UNREAD |= dict.fromkeys(IMAGE_SUFFIXES, "an image: pass a caption file, or a folder that has one")


def read_file(collection: Collection, path: Path, split: str | None, choices: Choices) -> None:
    suffix = plain_suffix(path)
    if suffix in _UNREAD:
        raise InputError(f"{path} is {_UNREAD[suffix]}.")
    readers = {".parquet": _read_parquet, ".tar": read_shard, ".tgz": read_shard}
    readers |= dict.fromkeys((".json", ".jsonl", ".ndjson"), _read_json)
    with naming(path):
        readers.get(suffix, _read_lines)(collection, path, split, choices)


def _read_parquet(collection: Collection, path: Path, split: str | None, choices: Choices) -> None:
    try:
        file = pq.ParquetFile(path)
        rows = (row for batch in file.iter_batches(64) for row in batch.to_pylist())
        add_records(collection, rows, find_columns(file.schema_arrow.names, choices, path), split, path.parent)
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None):  # a fault of the disk, not of the file
            raise
        raise InputError(f"{path} is not a whole parquet file: {error}") from None


def _read_lines(collection: Collection, path: Path, split: str | None, choices: Choices) -> None:
    text = read_source(path)
    matches = [_TOKEN_LINE.fullmatch(line) for line in text.split("\n") if line.strip()]
    # In Flickr's token file quotes are text, unless a spreadsheet has saved it again and doubled them.
    if matches and all(matches) and not re.search(r'\t".*"".*"\n', text + "\n"):
        for match in filter(None, matches):
            collection.add(collection.entry(match[1].strip(), match[1].strip(), split, path.parent), match[2])
    else:
        read_table(collection, path, text, split, choices)


def _read_json(collection: Collection, path: Path, split: str | None, choices: Choices) -> None:
    content = load_json(path)
    if isinstance(content, dict):
        if "annotations" in content:
            return _read_coco(collection, path, content, split)
        # Karpathy's files list their rows under "images", and TextCaps under "data". Others map names to captions.
        rows = content.get("images") or content.get("data")
        content = rows or [{"image": name, "captions": texts} for name, texts in content.items()]
    if not isinstance(content, list) or not content or not all(isinstance(row, dict) for row in content):
        raise NoCaptionsError(f"{path} holds no captions: expected COCO's or Karpathy's format, or a list of objects.")
    names = list(dict.fromkeys(name for row in content for name in row))
    add_records(collection, content, find_columns(names, choices, path), split, path.parent)


def _read_coco(collection: Collection, path: Path, content: dict[str, Any], split: str | None) -> None:
    try:
        entries = {}
        for image in content.get("images") or [{"id": note["image_id"]} for note in content["annotations"]]:
            image_id = id_of(image["id"])
            name = str(image.get("file_name") or image_id)
            entries[str(image_id)] = collection.entry(image_id, name, split, path.parent)
        for note in content["annotations"]:
            if entry := entries.get(str(id_of(note["image_id"]))):
                add_captions(collection, entry, captions_in(note["caption"]), note)
            else:
                collection.note("captions of unlisted images dropped", note["image_id"])
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is not a COCO captions file ({type(error).__name__}: {error}).") from None


def pair_sidecars(images: Iterable[Path], others: Iterable[Path]) -> dict[Path, list[Path]]:
    """For each `a.txt` or `a.jpg.txt`, the images that it could describe. One with a text of its own has no other."""
    texts = {path.with_suffix(""): path for path in others if path.suffix.lower() == ".txt"}
    pairs = defaultdict(list)
    for image in images:
        if text := texts.get(image) or texts.get(image.with_suffix("")):
            pairs[text].append(image)
    return pairs


def read_sidecars(collection: Collection, images: Iterable[Path], pairs: dict[Path, list[Path]], root: Path) -> None:
    """A .txt beside each image, with a caption a line."""
    entries = {}
    for image in images:
        name = image.relative_to(root)
        entries[image] = collection.entry(name.as_posix(), image, split_in_path(name.parent), None)
    for text, (image, *rivals) in pairs.items():
        if rivals:
            clash = f"{text.relative_to(root)} for {' and '.join(each.name for each in (image, *rivals))}"
            collection.note("texts dropped because they fit several images (name each like a.jpg.txt)", clash)
            continue
        with naming(text):
            for line in filter(str.strip, read_text(text).split("\n")):
                collection.add(entries[image], line)


def read_split_lists(collection: Collection, folder: Path) -> None:
    """Give splits by files such as `Flickr_8k.trainImages.txt` or `val.txt`, which list an image a line."""
    unassigned = [entry for entry in collection.entries.values() if entry.split is None]
    if not unassigned:
        return
    splits: dict[str, str] = {}
    for path in sorted(folder.glob("[!.]*.txt")):
        if split := split_in_path(Path(path.name)):
            splits |= dict.fromkeys(map(str.strip, read_text(path).split("\n")), split)
    for entry in unassigned:
        name = Path(entry.image)
        entry.split = splits.get(str(entry.image)) or splits.get(name.name) or splits.get(name.stem)


@contextmanager
def skipping_unlabelled_test(collection: Collection, part: object, split: str | None) -> Iterator[None]:
    """Challenges keep the captions of their test split to themselves."""
    try:
        yield
    except NoCaptionsError:
        if split != "test" or not collection.entries:
            raise
        collection.note("test splits with no captions skipped", part)


def read_hub(collection: Collection, name: str, choices: Choices) -> None:
    from datasets import Image, load_dataset

    try:
        data = load_dataset(name)
    except Exception as error:  # the Hub, the network and each data set's builder fail in their own ways
        raise InputError(f"{name} is not a file or folder, and the Hub cannot supply it: {error}") from error
    for label, rows in sorted(data.items(), key=lambda item: split_in_path(Path(item[0])) == "test"):
        for column, feature in rows.features.items():
            if isinstance(feature, Image):
                rows = rows.cast_column(column, Image(decode=False))
        # The Hub calls an unsplit data set "train".
        split = None if list(data) == ["train"] else split_in_path(Path(label))
        with naming(name), skipping_unlabelled_test(collection, label, split):
            add_records(collection, rows, find_columns(rows.column_names, choices, name), split, None)

"""WebDataset shards: tar files in which `0001.jpg` goes with `0001.txt` or `0001.json`."""

import tarfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from ...core.errors import InputError
from ...core.pictures.images import IMAGE_SUFFIXES
from ...files import decode_text
from .collection import Collection, split_in_path
from .records import Choices, add_captions, captions_in, embedded_entry, unpack_image
from .text import MAX_UNPACKED_BYTES, parse_json


@dataclass
class _Sample:
    images: dict[PurePosixPath, Path] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)
    from_json: list[Any] = field(default_factory=list)


def _members(path: Path) -> Iterator[tuple[PurePosixPath, bytes]]:
    """Nothing is written under a member's own name, so no name can lead out of a folder."""
    try:
        with tarfile.open(path, "r|*") as archive:
            for member in archive:
                name = PurePosixPath(member.name)
                if member.size > MAX_UNPACKED_BYTES:
                    raise InputError(f"{path} holds {name}, which is over the limit of {MAX_UNPACKED_BYTES:,} bytes.")
                if member.isfile() and not name.name.startswith(".") and (file := archive.extractfile(member)):
                    yield name, file.read()
    except (tarfile.TarError, EOFError) as error:
        raise InputError(f"{path} is not a whole tar archive: {error}") from None


def read_shard(collection: Collection, path: Path, split: str | None, choices: Choices) -> None:
    samples: dict[PurePosixPath, _Sample] = defaultdict(_Sample)
    for name, content in _members(path):
        sample, suffix = samples[name.with_name(name.name.partition(".")[0])], name.suffix.lower()
        if suffix in IMAGE_SUFFIXES:
            sample.images[name] = unpack_image(content)
        elif suffix == ".txt":
            sample.lines += filter(str.strip, decode_text(content, f"{path}/{name}").split("\n"))
        elif suffix == ".json":
            record = parse_json(decode_text(content, f"{path}/{name}"), f"{path}/{name}")
            chosen = choices.caption_column and isinstance(record, dict)
            sample.from_json = list(filter(None, captions_in(record.get(choices.caption_column) if chosen else record)))
    if not any(sample.images and (sample.lines or sample.from_json) for sample in samples.values()):
        raise InputError(f"{path} is an archive with no text beside its images: unpack it, and pass the folder.")
    for key, sample in samples.items():
        if len(sample.images) != 1:
            collection.note("samples with no image or with several dropped", f"{path.name}/{key}")
            continue
        ((name, file),) = sample.images.items()
        entry = embedded_entry(collection, file, f"{path.name}/{name}", split or split_in_path(Path(name.parent)))
        captions = sample.from_json if choices.caption_column or not sample.lines else sample.lines
        add_captions(collection, entry, captions, {})

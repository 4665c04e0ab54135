"""The images in WebDataset shards. They are read in place, and named `shard.tar/member.jpg`."""

import os
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import Any

from ...core.errors import InputError
from ...core.pictures.images import IMAGE_SUFFIXES
from ...files import is_litter

MAX_MEMBER_BYTES = 256 * 2**20

_FAULTS = (tarfile.TarError, EOFError, zlib.error, OSError)


def is_shard(name: str) -> bool:
    return name.lower().endswith((".tar", ".tar.gz", ".tgz"))


def _images(archive: tarfile.TarFile, shard: str) -> Iterator[tuple[str, tarfile.TarInfo]]:
    for member in archive:
        path = PurePosixPath(member.name.lstrip("/"))
        if member.isfile() and path.suffix.lower() in IMAGE_SUFFIXES and not any(map(is_litter, path.parts)):
            yield f"{shard}/{path}", member


class Shards:
    """Lists the images in shards, and later reads them. `errors` holds a row for each fault found in listing."""

    def __init__(self) -> None:
        self.errors: list[dict[str, Any]] = []
        self._shard_of: dict[str, str] = {}

    def expand(self, names: Iterable[str]) -> Iterator[str]:
        """The names, with each shard's images in its place."""
        for name in names:
            if is_shard(name) and os.path.isfile(name):
                members = self._list(name)
                self._shard_of |= dict.fromkeys(members, name)
                yield from members
            else:
                yield name

    def _list(self, shard: str) -> list[str]:
        members: dict[str, tarfile.TarInfo] = {}
        try:
            with tarfile.open(shard) as archive:
                for name, member in _images(archive, shard):
                    if name in members:
                        self._refuse(name, "the shard holds several files of this name, and only the first is read")
                    elif member.size > MAX_MEMBER_BYTES:
                        self._refuse(name, f"a file in a shard may have at most {MAX_MEMBER_BYTES // 2**20} MB")
                    else:
                        members[name] = member
                archive.fileobj.seek(archive.offset)
                if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):  # tarfile stops in silence
                    raise tarfile.ReadError
            if not members:
                self._refuse(shard, "it holds no images")
        except _FAULTS as error:
            if members:
                members.popitem()  # it may be the one that was cut
            self._refuse(shard, getattr(error, "strerror", None) or "it is cut short, damaged or no tar archive")
        return list(members)

    def _refuse(self, name: str, cause: str) -> None:
        self.errors.append({"image": name, "error": f"Cannot read {name}: {cause}."})

    def read(self, images: Iterable[Any]) -> Iterator[Any]:
        """The images, with the name and bytes of each one that lies in a shard in the place of its name."""
        for shard, group in groupby(images, lambda each: self._shard_of.get(each) if isinstance(each, str) else None):
            if shard is None:
                yield from group
                continue
            try:
                yield from _read(shard, set(group))
            except _FAULTS as error:
                cause = getattr(error, "strerror", None) or "it has changed since the run began"
                raise InputError(f"Cannot read {shard}: {cause}. Run the same command again to go on.") from None


def shard_of(name: str) -> str | None:
    """The shard in which an image of this name would lie."""
    return next((str(each) for each in Path(name).parents if is_shard(each.name) and each.is_file()), None)


def read_member(name: str) -> str | dict[str, Any]:
    """The name and bytes of an image that lies in a shard, and any other name as it is."""
    if (shard := shard_of(name)) is not None:
        with suppress(*_FAULTS):
            return next(_read(shard, {name}), name)
    return name


def _read(shard: str, wanted: set[str]) -> Iterator[dict[str, Any]]:
    with tarfile.open(shard) as archive:
        for name, member in _images(archive, shard):
            if name in wanted and member.size <= MAX_MEMBER_BYTES:
                wanted.remove(name)
                yield {"path": name, "bytes": archive.extractfile(member).read()}  # type: ignore[union-attr]
            if not wanted:
                break

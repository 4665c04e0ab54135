"""Change a copy of a file, check that the copy has lost nothing, and only then put it in the file's place."""

import errno
import os
import shutil
import struct
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ....files import atomically
from .exiftool import PACKET, Change, ExifTool, Tags
from .first_sidecar import is_well_formed, packet_of
from .jpeg import has_same_pictures, metadata_segments, with_index_mended, with_standard_xmp
from .tags import RECORD, has_date

Version = tuple[int, int, int] | None

_BOOKKEEPING = (
    PACKET,
    "XMP-x:",
    "XMP-xmpNote:",
    "XMP-rdf:",
    "File:CurrentIPTCDigest",
    "IFD0:Preview",
)  # these change with any write
_PADDING_BYTES = 1024
_USE_SIDECAR = "so it was left alone. Use --xmp sidecar"


def version_of(path: str) -> Version:
    """What changes when a file does. None if there is no file."""
    with suppress(OSError):
        status = os.stat(path)
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None


def rewrite_photo(tool: ExifTool, name: str, version: Version, before: Tags, changes: Sequence[Change]) -> None:
    with _replacing(name, version, keep_time=not has_date(before)) as scratch:
        original = Path(name).read_bytes()
        old = with_standard_xmp(original)
        scratch.write_bytes(old)
        packet = packet_of(before if old is original else tool.read(str(scratch)))
        if packet and not is_well_formed(packet):
            raise OSError(f"its XMP cannot be parsed, {_USE_SIDECAR}")
        tool.write(str(scratch), changes)
        if old.startswith(b"\xff\xd8"):
            new = _checked_jpeg(old, scratch)
            if not metadata_segments(old) < metadata_segments(new):  # else every tag is there, byte for byte
                _check_tags(before, tool.read(str(scratch)), changes)
        else:
            after = tool.read(str(scratch))
            _check_tags(before, after, changes)
            if scratch.stat().st_size - len(packet_of(after)) < len(old) - len(packet.encode()) - _PADDING_BYTES:
                raise OSError(f"a part of it would be lost, {_USE_SIDECAR}")


def _check_tags(before: Tags, after: Tags, changes: Sequence[Change]) -> None:
    changed = tuple(operation.rstrip("+-=").removesuffix("-x-default") for operation, _ in changes)
    for tag, values in before.items():
        if after.get(tag) != values and not tag.startswith(changed + _BOOKKEEPING):
            raise OSError(f"its tag {tag} would change, {_USE_SIDECAR}")
    for operation, value in changes:
        tag = operation.rstrip("+-=").removesuffix("-x-default")
        is_kept = value.strip() in map(str.strip, after.get(tag, []))
        if value and tag.startswith("XMP") and not operation.endswith("-=") and not is_kept:
            raise OSError(f"ExifTool cannot write its {'XMP' if tag == RECORD else tag}, {_USE_SIDECAR}")


def _checked_jpeg(old: bytes, scratch: Path) -> bytes:
    new = scratch.read_bytes()
    if not has_same_pictures(old, new):
        raise OSError(f"a picture or video in it would change, {_USE_SIDECAR}")
    try:
        mended = with_index_mended(old, new)
    except struct.error:
        raise OSError(f"its list of pictures is damaged, {_USE_SIDECAR}") from None
    if mended != new:
        scratch.write_bytes(mended)
    return mended


def rewrite_sidecar(tool: ExifTool, name: str, version: Version, content: bytes, changes: Sequence[Change]) -> bytes:
    """Give a sidecar this content with these changes, and return the result."""
    if not is_well_formed(content.strip(b" \t\r\n")):
        raise OSError("it is not XMP that can be parsed, so it was left alone. Mend it, or move it away")
    with _replacing(name, version, keep_time=False) as scratch:
        scratch.write_bytes(content)
        if changes:
            tool.write(str(scratch), changes)
        return scratch.read_bytes()


@contextmanager
def _replacing(name: str, version: Version, keep_time: bool) -> Iterator[Path]:
    """`version` is that of the file when it was read."""
    path = Path(os.path.realpath(name))
    if version and not (path.is_file() and os.access(path, os.W_OK)):
        raise PermissionError(errno.EACCES, "it is read-only, or no ordinary file")
    if version and path.stat().st_nlink > 1:
        raise OSError("it has hard links, which a new copy would not share, so it was left alone")
    with atomically(path, sync=bool(version)) as scratch:
        yield scratch
        if version:
            _copy_attributes(path, scratch, keep_time)
        if version_of(name) != version:
            raise OSError("another program changed it meanwhile. Run again")


def _copy_attributes(old: Path, new: Path, keep_time: bool) -> None:
    """The time of change moves on unless it is the photo's only date, since libraries notice new metadata by it."""
    if sys.platform == "darwin":  # there, Python cannot copy extended attributes, such as Finder's tags
        content = new.read_bytes()
        if subprocess.run(["/bin/cp", "-p", old, new], capture_output=True, check=False).returncode:
            raise OSError("its attributes cannot be copied")
        new.write_bytes(content)
    with suppress(PermissionError, AttributeError):  # only the owner or root may, and Windows has no `chown`
        os.chown(new, old.stat().st_uid, old.stat().st_gid)
    shutil.copystat(old, new)
    if not keep_time:
        os.utime(new)

"""The parts of a JPEG file, to see that a rewritten one has lost none and still finds its other pictures."""

import re
import struct
from contextlib import suppress

_XMP = b"http://ns.adobe.com/xap/1.0/\0"
_METADATA = (_XMP, b"http://ns.adobe.com/xmp/extension/\0", b"Exif\0", b"Photoshop 3.0\0")
_INDEX = b"MPF\0"  # the Multi-Picture Format's list of where a gain map, a depth map or a second picture is
_INDEX_ENTRIES = 0xB002
_MARKER = re.compile(rb"\xff+([^\x00\xff\xd0-\xda])(..)", re.DOTALL)
_HEAD_BYTES = 1 << 18


def is_jpeg(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return file.read(2) == b"\xff\xd8"
    return False


def _segments(content: bytes) -> list[tuple[int, int]]:
    """Where the data of each segment starts and ends, up to the pixels."""
    spans = []
    end = 2
    while marker := _MARKER.match(content, end):
        end = marker.start(2) + max(2, int.from_bytes(marker[2], "big"))
        spans.append((marker.end(), end))
    return spans


def lacks_words(path: str, *words: bytes) -> bool:
    """Whether this is a JPEG with none of the words before its pixels. A quick look, and false if it cannot tell."""
    with suppress(OSError), open(path, "rb") as file:
        head = file.read(_HEAD_BYTES)
        spans = _segments(head) if head.startswith(b"\xff\xd8") else []
        if spans and head.startswith(b"\xff\xda", end := spans[-1][1]):
            return not any(word in head[:end] for word in words)
    return False


def with_standard_xmp(content: bytes) -> bytes:
    """Some programs misspell the header of XMP. ExifTool would add a second packet, which hides the first."""
    starts = [start for start, _ in _segments(content)] if content.startswith(b"\xff\xd8") else []
    misspelt = [start for start in starts if content.startswith(b"XMP\0" + _XMP[4:], start)]
    if not misspelt or any(content.startswith(_XMP, start) for start in starts):
        return content
    return content[: misspelt[0]] + _XMP + content[misspelt[0] + len(_XMP) :]


def metadata_segments(content: bytes) -> set[bytes]:
    return {content[start:end] for start, end in _segments(content) if content.startswith(_METADATA, start)}


def _pictures(content: bytes) -> tuple[list[bytes], memoryview]:
    """Each segment that is not metadata, and then the pixels with all that follows them, such as a video."""
    spans = _segments(content)
    kept = [content[start:end] for start, end in spans if not content.startswith(_METADATA, start)]
    return kept, memoryview(content)[spans[-1][1] if spans else 0 :]


def has_same_pictures(old: bytes, new: bytes) -> bool:
    (old_segments, old_rest), (segments, rest) = _pictures(old), _pictures(new)
    return segments == old_segments and len(rest) == len(old_rest) and new.endswith(old_rest)


def with_index_mended(old: bytes, new: bytes) -> bytes:
    """The index counts from itself, and ExifTool leaves it stale when a segment after it changes size."""
    old_start, start = (_index_start(content) for content in (old, new))
    if old_start is None or start is None:
        return new
    growth = len(new) - len(old)
    shift = growth - (start - old_start)
    order = "<" if new.startswith(b"II", start) else ">"
    mended = bytearray(new)
    directory = start + struct.unpack_from(order + "I", new, start + 4)[0]
    for field in range(struct.unpack_from(order + "H", new, directory)[0]):
        tag, _, length, where = struct.unpack_from(order + "HHII", new, directory + 2 + 12 * field)
        if tag != _INDEX_ENTRIES:
            continue
        for entry in range(start + where, start + where + length, 16):
            size, offset = struct.unpack_from(order + "II", new, entry + 4)
            if offset:
                struct.pack_into(order + "I", mended, entry + 8, offset + shift)
            elif size:  # the first picture, which holds the metadata
                struct.pack_into(order + "I", mended, entry + 4, size + growth)
    return bytes(mended)


def _index_start(content: bytes) -> int | None:
    return next((start + len(_INDEX) for start, _ in _segments(content) if content.startswith(_INDEX, start)), None)

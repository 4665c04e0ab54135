"""How large a picture may be. A file of a few bytes can declare any size, so the limits bound the decoders' memory."""

import io
import math
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import IO

from PIL import Image, TiffImagePlugin

from ..errors import InputError

MAX_PIXELS = 250_000_000  # above a 200-megapixel phone photo. Decoding takes up to 6 bytes a pixel
MAX_HEIC_PIXELS = 210_000_000  # 9 bytes a pixel
MAX_COSTLY_PIXELS = 70_000_000  # up to 21 bytes a pixel
MAX_SIDE = 100_000
MAX_TIFF_BLOCK = 800_000_000  # bytes in a compressed strip or tile, which is unpacked whole

_TURN = threading.Lock()
_HAS_TURN = ContextVar("has_turn", default=False)


class SizeError(InputError):
    """No repair can help, so none is tried."""


def check_size(width: int, height: int, limit: int = MAX_PIXELS, kind: str = "") -> None:
    if not 0 < width * height <= limit or max(width, height) > MAX_SIDE:
        raise SizeError(
            f"its size is {width}x{height}, and the limit {kind and f'for {kind} '}is 1 to {limit:,} pixels, "
            f"with {MAX_SIDE:,} on a side"
        )


def _limit_of(image: Image.Image) -> tuple[int, str]:
    """The most pixels that it may have, and the kind of file that this limit is for."""
    if image.format in ("WEBP", "AVIF"):
        return MAX_COSTLY_PIXELS, image.format
    if image.format == "HEIF":
        is_costly = image.mode == "RGBA" or image.info.get("bit_depth", 8) > 8
        return (MAX_COSTLY_PIXELS, "HEIC with alpha or over 8 bits") if is_costly else (MAX_HEIC_PIXELS, "HEIC")
    if image.mode == "CMYK" and image.info.get("progressive"):
        return MAX_COSTLY_PIXELS, "a progressive JPEG in CMYK"
    return MAX_PIXELS, ""


def check_header(image: Image.Image) -> None:
    check_size(*image.size, *_limit_of(image))
    if isinstance(image, TiffImagePlugin.TiffImageFile) and image.use_load_libtiff:
        tags = image.tag_v2
        width = tags.get(TiffImagePlugin.TILEWIDTH, image.width)
        rows = tags.get(TiffImagePlugin.TILELENGTH) or min(
            tags.get(TiffImagePlugin.ROWSPERSTRIP, math.inf), image.height
        )
        bits = max(tags.get(TiffImagePlugin.BITSPERSAMPLE, (1,))) * tags.get(TiffImagePlugin.SAMPLESPERPIXEL, 1)
        if width * rows * bits > 8 * MAX_TIFF_BLOCK:
            raise SizeError(f"a strip or tile of it unpacks to more than the limit of {MAX_TIFF_BLOCK:,} bytes")


def check_png_frame(stream: IO[bytes]) -> None:
    """Pillow fills a canvas for an animated PNG's first frame while it reads the header, before any check of size."""
    stream.seek(8)
    while len(head := stream.read(20)) == 20 and head[4:8].isalnum() and head[4:8] != b"IDAT":
        length, kind, _, width, height = struct.unpack(">I4sIII", head)
        if kind == b"fcTL":
            check_size(width, height, MAX_COSTLY_PIXELS, "an animated PNG")
        stream.seek(length + 12 - len(head), io.SEEK_CUR)


def check_turn(image: Image.Image) -> None:
    """Refuse a picture of over a quarter of its limit as Pillow refuses a large one, unless this is inside `alone`."""
    if 4 * image.width * image.height > _limit_of(image)[0] and not _HAS_TURN.get():
        raise Image.DecompressionBombError


@contextmanager
def alone() -> Iterator[None]:
    """Large images are opened one at a time. Meanwhile Pillow's limit, which is a global below ours, is raised."""
    with _TURN:
        usual, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS // 2  # Pillow refuses twice its setting
        _HAS_TURN.set(True)
        try:
            yield
        except Image.DecompressionBombError:
            raise InputError(f"it is larger than the limit of {MAX_PIXELS:,} pixels") from None
        finally:
            _HAS_TURN.set(False)
            Image.MAX_IMAGE_PIXELS = usual

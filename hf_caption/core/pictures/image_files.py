"""Decode an image file, also where Pillow alone would refuse a whole picture or drop half of its bits."""

import io
import sys
import traceback
from contextlib import suppress
from typing import IO

import numpy as np
from PIL import Image, UnidentifiedImageError

from ..errors import InputError
from .image_limits import SizeError, check_header, check_png_frame, check_size, check_turn
from .image_values import from_array

LARGE_PIXELS = 64_000_000  # above this, saving memory comes before exactness
JPEG_END = b"\xff\xd9"

_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "PPM")
_HEIC_BRANDS = (b"heic", b"heix", b"hevc", b"heim", b"heis", b"mif1", b"msf1")
_PNG_START = b"\x89PNG\r\n\x1a\n"
_PNG_TEXT = (b"tEXt", b"zTXt", b"iTXt")
# Bytes that decode to something else than no bytes do, with each restart marker that a decoder may be waiting for.
_JPEG_FILLER = b"".join(b"\xaa" * 64 + bytes([0xFF, 0xD0 + number]) for number in range(8)) + b"\xaa" * 64
# Pillow keeps the high byte of a 16-bit colour. Told the other byte order, it keeps the low one.
_OTHER_BYTE_ORDER = {";16B": ";16L", ";16L": ";16B", ";16N": ";16B" if sys.byteorder == "little" else ";16L"}
_BROKEN = (OSError, ValueError, SyntaxError)


def read_header(stream: IO[bytes]) -> Image.Image:
    """The image in a file, with its size checked and its pixels not yet decoded."""
    stream.seek(0)
    if not (head := stream.read(16)):
        raise InputError("the file is empty")
    if head.startswith(_PNG_START):
        check_png_frame(stream)
    if is_heic := head[4:8] == b"ftyp" and head[8:12] in _HEIC_BRANDS:
        try:
            import pillow_heif

            pillow_heif.register_heif_opener()
        except ImportError:
            pass
    Image.init()
    formats = [name for name in _FORMATS if name in Image.OPEN]
    try:
        image = Image.open(stream, formats=formats)
    except Image.DecompressionBombError:  # the format's own reader still tells the size
        reader = next(reader for reader, accepts in map(Image.OPEN.__getitem__, formats) if accepts and accepts(head))
        stream.seek(0)
        image = reader(stream, "")
    except UnidentifiedImageError:
        if is_heic and "HEIF" not in formats:
            raise InputError("HEIC needs its decoder: pip install pillow-heif") from None
        raise InputError("it is not an image in a known format, or its header is broken") from None
    check_header(image)
    return image


def decode(stream: IO[bytes], for_size: int | None) -> Image.Image:
    """The first picture in a file. A large JPEG comes at a half, quarter or eighth, down to twice `for_size`."""
    try:
        return _decode(stream, for_size)
    except SizeError:
        raise
    except _BROKEN as error:
        traceback.clear_frames(error.__traceback__)  # they hold the half-decoded picture
        stream.seek(0)
        head = stream.read(len(_PNG_START))
        if head == _PNG_START:
            content = memoryview(head + stream.read())
            for chunks in (_PNG_TEXT, (*_PNG_TEXT, b"iCCP")):
                with suppress(*_BROKEN):  # if no repair works, the first error says the most
                    return _decode(_png_without(chunks, content), for_size)
        elif head.startswith(b"\xff\xd8"):
            with suppress(*_BROKEN):
                if image := _jpeg_without_end(head + stream.read(), for_size):
                    return image
        raise


def _decode(stream: IO[bytes], for_size: int | None) -> Image.Image:
    image = read_header(stream)
    check_turn(image)
    if for_size:
        image.draft(None, (2 * for_size, 2 * for_size))
    is_wide = _has_16_bit_colours(image) and image.width * image.height <= LARGE_PIXELS
    image.load()
    return _with_low_bytes(image, stream) if is_wide else image


def _png_without(chunks: tuple[bytes, ...], content: memoryview) -> IO[bytes]:
    """Pillow gives up on a PNG whose metadata is broken, or unpacks to over a megabyte. The picture needs none."""
    kept = io.BytesIO(_PNG_START)
    kept.seek(0, io.SEEK_END)
    start = len(_PNG_START)
    while (kind := bytes(content[start + 4 : start + 8])).isalpha():
        end = start + int.from_bytes(content[start : start + 4], "big") + 12
        if kind not in chunks:
            kept.write(content[start:end])
        start = end
    return kept


def _jpeg_without_end(content: bytes, for_size: int | None) -> Image.Image | None:
    """With an end marker added, any cut JPEG decodes. It is whole if bytes put before that marker change no pixel."""
    if content.endswith((JPEG_END, bytes(64))):  # zeros are the mark of a download that stopped
        return None
    content = content.removesuffix(b"\xff")
    image, filled = (_decode(io.BytesIO(content + filler + JPEG_END), for_size) for filler in (b"", _JPEG_FILLER))
    return image if image.tobytes() == filled.tobytes() else None


def _layout(arguments: object) -> str:
    """Pillow's "raw mode" of a tile, such as RGB;16B."""
    return str(arguments[0] if isinstance(arguments, tuple) and arguments else arguments)


def _has_16_bit_colours(image: Image.Image) -> bool:
    """Asked of an image that is not yet decoded."""
    layouts = (_layout(tile.args) for tile in getattr(image, "tile", ()))
    return any(layout[:-4] in ("RGB", "RGBA", "RGBX") and layout[-4:] in _OTHER_BYTE_ORDER for layout in layouts)


def _with_low_bytes(high: Image.Image, stream: IO[bytes]) -> Image.Image:
    low = read_header(stream)
    tiles = low.tile  # type: ignore[attr-defined]
    for index, tile in enumerate(tiles):
        layout = _layout(tile.args)[:-4] + _OTHER_BYTE_ORDER[_layout(tile.args)[-4:]]
        tiles[index] = tile._replace(args=(layout, *tile.args[1:]) if isinstance(tile.args, tuple) else layout)
    values = np.asarray(high).astype(np.uint16)
    values <<= 8
    values |= np.asarray(low)
    image = from_array(values, high.info.pop("transparency", None))
    image.info = high.info
    return image


def decode_raw(stream: IO[bytes]) -> Image.Image:
    """A camera's RAW file, upright and at half its size. Pillow would take it for a TIFF, and give its thumbnail."""
    try:
        import rawpy
    except ImportError:
        raise InputError("RAW needs its decoder: pip install rawpy") from None
    try:
        with rawpy.imread(stream) as raw:  # type: ignore[arg-type]
            check_size(raw.sizes.width, raw.sizes.height)
            return Image.fromarray(raw.postprocess(half_size=True, use_camera_wb=True))
    except rawpy.LibRawError:
        raise InputError("it is not a whole RAW file of a known camera") from None

"""The one way to open an image: whatever comes in, an upright 8-bit RGB picture comes out."""

import io
import os
import struct
import threading
import urllib.request
import warnings
from contextlib import ExitStack
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from .errors import InputError

MAX_PIXELS = 250_000_000  # above a 200-megapixel phone photo
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".avif", ".heic", ".heif"}
)

_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "PPM")
_HEIC_BRANDS = (b"heic", b"heix", b"hevc", b"heim", b"heis", b"mif1", b"msf1")
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class ImageError(InputError):
    """An image cannot be used. The message names it and the cause."""


class _QuietPillow:
    """Hides Pillow's warnings, of broken metadata and large images, while any thread is inside.

    `catch_warnings` alone would restore the wrong filters when threads overlap.
    """

    def __init__(self) -> None:
        self.lock, self.inside, self.stack = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self.lock:
            if not self.inside:
                self.stack.enter_context(warnings.catch_warnings())
                warnings.filterwarnings("ignore", module=r"PIL\b")
            self.inside += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.inside -= 1
            if not self.inside:
                self.stack.close()


_QUIET = _QuietPillow()


def open_image(source: Any, timeout: float | None = None, for_size: int | None = None) -> Image.Image:
    """Open a path, URL, bytes, PIL image, array or undecoded `datasets` image.

    With `for_size`, a large JPEG file is decoded at a half, quarter or eighth of its size, down to twice `for_size`.

    Raises:
        ImageError: It is missing, unreadable, broken or larger than `MAX_PIXELS`.
    """
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else getattr(source, "filename", None)
    if isinstance(source, dict) and {"path", "bytes"} & source.keys():
        name, source = source.get("path"), source.get("bytes") or source.get("path")
    try:
        with _QUIET:
            if isinstance(source, Image.Image):
                return _to_rgb(source)
            if hasattr(source, "__array__"):
                return _to_rgb(Image.fromarray(np.asarray(source)))
            with _stream(source, timeout) as stream:
                return _to_rgb(_identify(stream), for_size)
    except Exception as error:  # decoders raise many kinds for broken files
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise ImageError(f"Cannot read the image {name or f'given as {type(source).__name__}'}: {cause}") from error


def _stream(source: Any, timeout: float | None) -> IO[bytes]:
    if isinstance(source, bytes | bytearray):
        return io.BytesIO(source)
    if isinstance(source, str) and source.startswith(("http://", "https://")):
        request = urllib.request.Request(source, headers={"User-Agent": "hf-caption"})
        with urllib.request.urlopen(request, timeout=timeout) as response:
            return io.BytesIO(response.read())
    if isinstance(source, str | os.PathLike):
        return open(source, "rb")
    raise TypeError("pass a path, URL, bytes, array or PIL image")


def _identify(stream: IO[bytes]) -> Image.Image:
    head = stream.read(16)
    if not head:
        raise InputError("the file is empty")
    is_heic = head[4:8] == b"ftyp" and head[8:12] in _HEIC_BRANDS
    if is_heic:
        try:
            import pillow_heif

            pillow_heif.register_heif_opener()
        except ImportError:
            pass
    Image.init()
    formats = [name for name in _FORMATS if name in Image.OPEN]
    try:
        return Image.open(stream, formats=formats)
    except Image.DecompressionBombError:
        # Pillow's limit is a global that is not ours to move, and is below MAX_PIXELS. Its readers do not apply it.
        for name in formats:
            reader, accepts = Image.OPEN[name]
            if accepts is not None and accepts(head) is True:
                stream.seek(0)
                return reader(stream, "")
        raise
    except UnidentifiedImageError:
        if is_heic and "HEIF" not in formats:
            raise InputError("HEIC needs its decoder: pip install pillow-heif") from None
        raise InputError("it is not an image in a known format, or its header is broken") from None


def _to_rgb(image: Image.Image, for_size: int | None = None) -> Image.Image:
    if not 0 < image.width * image.height <= MAX_PIXELS:
        raise InputError(f"its size is {image.width}x{image.height}, and the limit is 1 to {MAX_PIXELS:,} pixels")
    if for_size:
        image.draft(None, (2 * for_size, 2 * for_size))
    image.load()
    try:
        turn = _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (OSError, ValueError, TypeError, SyntaxError, struct.error):
        turn = None
    if image.mode.startswith("I") or image.mode == "F":
        image = _to_8_bits(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB")
    if turn is not None:
        image = image.transpose(turn)
    image.info = {}  # so that it is never turned a second time
    return image


def _to_8_bits(image: Image.Image) -> Image.Image:
    values = np.nan_to_num(np.asarray(image, dtype=np.float32))
    peak = float(values.max())
    if image.mode.startswith("I;16") or peak > 255:
        white = max(peak, 65535)
    else:  # 32-bit modes state no range
        white = 1 if image.mode == "F" and peak <= 1 else 255
    grey = (values * (255 / white)).round().clip(0, 255).astype(np.uint8)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)

"""The one way to open an image: whatever comes in, an upright 8-bit sRGB picture comes out.

This file and its siblings import neither torch nor transformers, because exported folders run without them.
"""

import io
import os
import stat
import threading
import time
import urllib.request
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image

from ..errors import InputError
from .image_files import JPEG_END, LARGE_PIXELS, decode, decode_raw, read_header
from .image_limits import alone, check_header, check_size
from .image_sidecars import RAW_SUFFIXES, UPRIGHT, turned_by_sidecar
from .image_svg import is_svg, render_svg, title_in
from .image_values import channels_last, from_array, to_srgb

MAX_DOWNLOAD_BYTES, MAX_DOWNLOAD_SECONDS = 500_000_000, 120
IMAGE_SUFFIXES = RAW_SUFFIXES.union(".jpg .jpeg .jfif .png .webp .gif .bmp .tif .tiff .avif .heic .heif .svg".split())

_DOWNLOAD_TIMEOUT = 60  # seconds of silence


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
    """Open a path, URL, bytes, binary file, PIL image, array, tensor or undecoded `datasets` image.

    With `for_size`, a large image may come smaller, down to twice that size, which saves time and memory.

    Raises:
        ImageError: It is missing, unreadable, broken or too large.
    """
    with _loaded(source, timeout) as (content, is_raw):
        try:
            return turned_by_sidecar(source, _upright(_decoded(content, is_raw, for_size), for_size))
        except Image.DecompressionBombError:
            pass
        with alone():
            return turned_by_sidecar(source, _upright(_decoded(content, is_raw, for_size), for_size))


def image_pixels(image: Any, size: int, mean: Sequence[float], std: Sequence[float]) -> np.ndarray:
    """One image as normalised values of shape (3, size, size)."""
    square = open_image(image, for_size=size).resize((size, size), Image.Resampling.BICUBIC)
    values = np.ascontiguousarray(np.asarray(square).transpose(2, 0, 1), dtype=np.float32) / 255
    centre, spread = (np.array(each, dtype=np.float32).reshape(-1, 1, 1) for each in (mean, std))
    return (values - centre) / spread


def check_image(path: str | os.PathLike[str]) -> None:
    """Raise ImageError for a file that cannot be opened. Common formats are not decoded, if they look whole."""
    with suppress(ImageError), _loaded(path) as (stream, is_raw):
        image = read_header(stream)
        image.verify()  # this tests a PNG's checksums, and reading the header tested a WebP's length
        stream.seek(-len(JPEG_END), io.SEEK_END)
        if not is_raw and (image.format in ("PNG", "WEBP", "HEIF") or stream.read() == JPEG_END):
            return
    open_image(path, for_size=1)


def svg_title(source: Any) -> str | None:
    """The `<title>` that an SVG's author gave it. None for any other image, and for a stock title such as "Layer 1"."""
    if isinstance(source, str) and source.startswith(("http://", "https://")) and ".svg" not in source.lower():
        return None  # this spares a photo a second download
    with suppress(ImageError), _loaded(source) as (content, _):
        return title_in(content) if hasattr(content, "read") and is_svg(content) else None
    return None


@contextmanager
def _loaded(source: Any, timeout: float | None = None) -> Iterator[tuple[Any, bool]]:
    """The source as a PIL image, an array or a stream, and whether it is RAW. Any error inside names the image."""
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else getattr(source, "filename", None)
    if isinstance(source, dict) and {"path", "bytes"} & source.keys():
        name = source.get("path")
        source = name if source.get("bytes") is None else source["bytes"]
    try:
        with _QUIET:
            if isinstance(source, Image.Image) or hasattr(source, "__array__"):
                yield source, False
            else:
                with _stream(source, timeout) as stream:
                    yield stream, os.path.splitext(name or "")[1].lower() in RAW_SUFFIXES
    except Exception as error:  # decoders raise many kinds for broken files
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise ImageError(f"Cannot read the image {name or f'given as {type(source).__name__}'}: {cause}") from error


def _stream(source: Any, timeout: float | None) -> IO[bytes]:
    if isinstance(source, bytes | bytearray | memoryview):
        return io.BytesIO(source)
    if isinstance(source, str) and source.startswith(("http://", "https://")):
        return _download(source, timeout)
    if isinstance(source, str | os.PathLike):
        if not stat.S_ISREG(os.stat(source).st_mode):  # opening a pipe would wait for ever
            raise InputError("it is a folder, a pipe or a device, not a file")
        return open(source, "rb")
    if isinstance(source, io.BufferedIOBase):
        return io.BytesIO(source.read())
    raise TypeError("pass a path, URL, bytes, array or PIL image")


def _download(url: str, timeout: float | None) -> IO[bytes]:
    content, deadline = io.BytesIO(), time.monotonic() + (seconds := timeout or MAX_DOWNLOAD_SECONDS)
    request = urllib.request.Request(url, headers={"User-Agent": "hf-caption"})
    with urllib.request.urlopen(request, timeout=timeout or _DOWNLOAD_TIMEOUT) as response:
        while (response.length or 0) + content.tell() <= MAX_DOWNLOAD_BYTES:
            if not content.write(response.read1(1 << 20)):
                content.seek(0)
                return content
            if time.monotonic() > deadline:
                raise InputError(f"the limit for a download is {seconds:g} seconds")
    raise InputError(f"the limit for a download is {MAX_DOWNLOAD_BYTES:,} bytes")


def _decoded(content: Any, is_raw: bool, for_size: int | None) -> Image.Image:
    if isinstance(content, Image.Image):
        check_header(content)
        content.load()
        return content
    if hasattr(content, "__array__"):
        values = channels_last(content)
        check_size(values.shape[1], values.shape[0])
        return from_array(values)
    if is_raw:
        return decode_raw(content)
    return render_svg(content) if is_svg(content) else decode(content, for_size)


def _upright(image: Image.Image, for_size: int | None) -> Image.Image:
    """The result has no metadata, so it is never turned or converted a second time."""
    try:
        turn = UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # broken EXIF and XMP fail in many ways, and spoil no pixel
        turn = None
    is_large = image.width * image.height > LARGE_PIXELS
    image = to_srgb(image, max(1, min(8, min(image.size) // (2 * for_size))) if for_size and is_large else 1)
    return image if turn is None else image.transpose(turn)

"""Which XMP sidecars are a photo's own, and how they turn it. Like its siblings, this file needs no torch."""

import functools
import os
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from xml.etree import ElementTree

from PIL import ExifTags, Image

from .image_files import read_header

RAW_SUFFIXES = frozenset(".dng .cr2 .cr3 .nef .nrw .arw .raf .orf .rw2 .pef .srw".split())
UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# A file of any other ending may be a RAW file or a video, with a sidecar of its own.
_COMPANIONS = frozenset(".xmp .txt .caption .json .xml .yml .yaml .aae .acr .pp3 .dop .on1 .npy .npz .thm .wav".split())
_PICTURES = frozenset(".jpg .jpeg .jfif .png .webp .gif .bmp .tif .tiff .avif .heic .heif".split())
_MAX_NAME_BYTES = 255
_MAX_SIDECAR_BYTES = 20_000_000
_TIFF = "{http://ns.adobe.com/tiff/1.0/}"
_EXIF = "{http://ns.adobe.com/exif/1.0/}"
_DARKTABLE = "{http://darktable.sf.net/}"
_FOR_EXTENSION = "{http://ns.adobe.com/photoshop/1.0/}SidecarForExtension"
_DARKTABLE_FLIPS = {f"0{flip}000000": orientation for flip, orientation in enumerate((1, 4, 2, 3, 5, 6, 8, 7))}
_LIBRAW_FLIPS = (1, 2, 4, 3, 5, 8, 6, 7)
_FLIP = "flip"
_SIDEWAYS = (5, 6, 7, 8)


def files_by_stem(folder: str) -> dict[str, list[str]]:
    """The endings of the files in a folder that could have a sidecar."""
    endings = defaultdict(list)
    with suppress(OSError):
        for stem, ending in map(os.path.splitext, os.listdir(folder or ".")):
            if ending and ending.lower() not in _COMPANIONS:
                endings[stem.casefold()].append(ending.lower())
    return dict(endings)


def sidecar_names(path: str, list_folder: Callable[[str], dict[str, list[str]]]) -> list[str]:
    """`a.jpg.xmp` and `a.xmp`, existing or not. Where files share the second, it is a RAW file's, or nobody's."""
    folder, file = os.path.split(path)
    stem = os.path.splitext(file)[0]
    sharers = list_folder(folder).get(stem.casefold(), [])
    if _is_raw(file):
        sharers = [each for each in sharers if each not in _PICTURES]
    bases = dict.fromkeys([file] if len(sharers) > 1 else [file, stem])
    fitting = [base for base in bases if len(os.fsencode(base + ".xmp")) <= _MAX_NAME_BYTES] or [file]
    spellings = [[os.path.join(folder, base + ending) for ending in (".xmp", ".XMP")] for base in fitting]
    return [next(filter(os.path.isfile, paths), paths[0]) for paths in spellings]


def turned_by_sidecar(source: object, picture: Image.Image) -> Image.Image:
    """A file's `picture`, upright by its own metadata, as its owner sees it. A sidecar's orientation replaces that."""
    if isinstance(source, dict) and source.get("bytes") is None:
        source = source.get("path")
    if not isinstance(source, str | os.PathLike):
        return picture
    path = os.fspath(source)
    for sidecar in sidecar_names(path, lambda _: {}):
        values = _read(sidecar)
        wanted = values.get(_FLIP) or values.get(_TIFF + "Orientation")
        if wanted not in tuple("12345678") or (own := _own_orientation(path)) is None:
            continue
        if int(wanted) == own:
            return picture
        stored = _turned(picture, {6: 8, 8: 6}.get(own, own))  # each of the others undoes itself
        if _FLIP not in values and not _is_raw(path) and _is_applied(int(wanted), values, stored):
            continue
        if sidecar in sidecar_names(path, _recent_listing):
            return _turned(stored, int(wanted))
    return picture


def _is_raw(path: str) -> bool:
    return os.path.splitext(path)[1].lower() in RAW_SUFFIXES


def _turned(picture: Image.Image, orientation: int) -> Image.Image:
    return picture.transpose(UPRIGHT[orientation]) if orientation in UPRIGHT else picture


def _own_orientation(path: str) -> int | None:
    """None for HEIC and AVIF, which their container turns: a sidecar's orientation only repeats that."""
    try:
        with open(path, "rb") as file:
            if _is_raw(path):
                import rawpy

                with rawpy.imread(file) as raw:  # type: ignore[arg-type]
                    return _LIBRAW_FLIPS[raw.sizes.flip]
            image = read_header(file)
            return None if image.format in ("HEIF", "AVIF") else int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # broken EXIF fails in many ways, and turns nothing
        return 1


def _recent_listing(folder: str) -> dict[str, list[str]]:
    return _listing(os.path.abspath(folder), os.stat(folder or ".").st_mtime_ns)


@functools.lru_cache(4)
def _listing(folder: str, _changed: int) -> dict[str, list[str]]:
    return files_by_stem(folder)


def _read(sidecar: str) -> dict[str, str]:
    """A sidecar's properties, or none if it is missing or broken."""
    with suppress(OSError, ElementTree.ParseError, ValueError, LookupError):
        if os.path.isfile(sidecar) and os.path.getsize(sidecar) <= _MAX_SIDECAR_BYTES:
            root = ElementTree.parse(sidecar).getroot()
            values = _properties(root)
            flip = _darktable_flip(root, values.get(_DARKTABLE + "history_end", ""))
            return values | ({_FLIP: str(flip)} if flip else {})
    return {}


def _properties(element: ElementTree.Element) -> dict[str, str]:
    """XMP writes a property as an attribute or as an element."""
    values: dict[str, str] = {}
    for each in element.iter():
        values |= {each.tag: (each.text or "").strip()} | each.attrib
    return values


def _darktable_flip(root: ElementTree.Element, history_end: str) -> int | None:
    """darktable keeps a rotation among its steps, of which those past `history_end` are undone."""
    steps = [_properties(step) for step in root.iterfind(f".//{_DARKTABLE}history/*/*")]
    done = steps[: int(history_end)] if history_end.isdecimal() else steps
    flips = [step for step in done if step.get(_DARKTABLE + "operation") == "flip"]
    if not flips or flips[-1].get(_DARKTABLE + "enabled") != "1":
        return None
    return _DARKTABLE_FLIPS.get(flips[-1].get(_DARKTABLE + "params", ""))


def _is_applied(orientation: int, values: dict[str, str], image: Image.Image) -> bool:
    """Whether the sidecar tells of an original, from which this stored picture was exported upright."""
    if _FOR_EXTENSION in values:  # Lightroom's mark on a RAW file's sidecar, and Apple Photos' on an export
        return not any("digikam.org" in name for name in values)
    width = values.get(_TIFF + "ImageWidth") or values.get(_EXIF + "PixelXDimension", "")
    height = values.get(_TIFF + "ImageLength") or values.get(_EXIF + "PixelYDimension", "")
    if orientation not in _SIDEWAYS or not (width.isdecimal() and height.isdecimal()):
        return False
    return (int(width) - int(height)) * (image.width - image.height) < 0

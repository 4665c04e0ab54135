"""From the values that a decoder or an array holds to opaque 8-bit sRGB."""

import io
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageCms

from ..errors import InputError

_STRIP_PIXELS = 1 << 20  # work is done a strip at a time, so that a large image is never copied whole
_WHITES = (255, 1023, 4095, 16383, 65535)  # of cameras with 8 to 16 bits
_PROFILE_MODES = {"RGB ": "RGB", "GRAY": "L", "CMYK": "CMYK"}
_GROUNDS = (255, 64, 128)  # the greys that may go behind transparency, in order of preference


class Levels(NamedTuple):
    """The values that stand for black, for white and for an opaque pixel."""

    black: float
    white: float
    opaque: float


def is_deep(image: Image.Image) -> bool:
    """Whether Pillow holds it with more than 8 bits a value."""
    return image.mode.startswith("I") or image.mode == "F"


def to_srgb(image: Image.Image, reduction: int = 1) -> Image.Image:
    """A new RGB image with no metadata, whose sides are divided by `reduction`."""
    transform, key = profile_transform(image), image.info.get("transparency")
    levels = _levels_of_image(image, key) if is_deep(image) else None

    def in_bytes(part: Image.Image) -> Image.Image:
        return part if levels is None else _from_bytes(_scaled(np.atleast_3d(np.asarray(part)), levels, key))

    ground = _ground_for(in_bytes(_sample(image))) if image.has_transparency_data else _GROUNDS[0]
    rows = max(1, _STRIP_PIXELS // image.width // reduction) * reduction
    result = Image.new("RGB", (-(-image.width // reduction), -(-image.height // reduction)), None)
    for top in range(0, image.height, rows):
        strip = image.crop((0, top, image.width, min(top + rows, image.height)))
        strip = _flattened(in_bytes(strip), transform, ground)
        result.paste(strip.reduce(reduction) if reduction > 1 else strip, (0, top // reduction))
    return result


def _sample(image: Image.Image) -> Image.Image:
    return image.resize((min(image.width, 512), min(image.height, 512)), Image.Resampling.NEAREST)


def _ground_for(image: Image.Image) -> int:
    """The first grey against which most of the artwork's outline shows. White inside a dark outline shows on white."""
    image = image.convert("RGBA")
    alpha = np.asarray(image.getchannel("A"))
    densest = int(alpha.max())
    is_clear = alpha < densest / 2
    if densest < 16 or is_clear.mean() < 0.02:  # nothing to show, or a picture with rounded corners
        return _GROUNDS[0]
    is_outline = ~is_clear & _most_nearby(is_clear)
    for ground in _GROUNDS:
        red, green, blue = (np.asarray(band, dtype=np.int16) for band in _flattened(image, None, ground).split())
        contrast = np.maximum.reduce([abs(red - ground), abs(green - ground), abs(blue - ground)])
        if (_most_nearby(contrast)[is_outline] > densest / 8).mean() > 0.75:
            return ground
    return _GROUNDS[-1]


def _most_nearby(values: np.ndarray) -> np.ndarray:
    """The largest value within two pixels of each."""
    padded, (height, width) = np.pad(values, 2), values.shape
    rows = np.maximum.reduce([padded[top : top + height] for top in range(5)])
    return np.maximum.reduce([rows[:, left : left + width] for left in range(5)])


def _flattened(image: Image.Image, transform: ImageCms.ImageCmsTransform | None, ground: int) -> Image.Image:
    alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    if transform is not None:
        image = transform.apply(image.convert(transform.input_mode))
    if alpha is not None:
        image = image.convert("RGBA")
        image.putalpha(alpha)
        image = Image.alpha_composite(Image.new("RGBA", image.size, (ground, ground, ground)), image)
    return image if image.mode == "RGB" else image.convert("RGB")


def profile_transform(image: Image.Image) -> ImageCms.ImageCmsTransform | None:
    """From the image's colour profile to sRGB. None if it has no profile, sRGB's own, or one that cannot apply."""
    if not isinstance(profile := image.info.get("icc_profile"), bytes) or image.mode == "LAB":
        return None
    mode = "CMYK" if image.mode == "CMYK" else "L" if Image.getmodebase(image.mode) == "L" else "RGB"
    return _transform(profile, mode)


@lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if _PROFILE_MODES.get(source.profile.xcolor_space) != mode:
            return None
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ValueError, ImageCms.PyCMSError):
        return None
    # sRGB has many profiles, under many names. They are known by leaving colours as they are, but for rounding.
    colours = Image.fromarray((np.indices((6, 6, 6)).reshape(3, 1, -1).T * 51).astype(np.uint8)).convert(mode)
    change = np.asarray(transform.apply(colours), dtype=int) - np.asarray(colours.convert("RGB"))
    return transform if np.abs(change).mean() > 0.5 else None


def channels_last(array: Any) -> np.ndarray:
    """An array or a tensor as (height, width, channels). If both ends could be the channels, a tensor's come first."""
    if is_tensor := hasattr(array, "detach"):
        array = array.detach().cpu()
        array = array.float() if array.is_floating_point() else array
    values = np.asarray(array)
    shape = values.shape
    if values.ndim == 4 and len(values) == 1:
        values = values[0]
    if values.dtype.kind in "buif" and values.ndim == 2:
        return values[..., None]
    if values.dtype.kind in "buif" and values.ndim == 3:
        for channels in ((1, 3, 4), (2,)):
            first, last = values.shape[0] in channels, values.shape[2] in channels
            if first or last:
                return np.moveaxis(values, 0, 2) if first and (is_tensor or not last) else values
    raise InputError(
        f"it holds {values.dtype} in the shape {shape}: pass numbers as (height, width), (height, width, channels) or "
        "(channels, height, width), with 1 to 4 channels, and several images as a list"
    )


def from_array(values: np.ndarray, key: Any = None) -> Image.Image:
    """An 8-bit image from (height, width, channels) of any numbers. Pixels that equal `key` are transparent."""
    if values.dtype == np.uint8:
        return _from_bytes(values)
    step = 1 + int((values.size / _STRIP_PIXELS) ** 0.5)
    levels, rows = _levels(values[::step, ::step], key), max(1, _STRIP_PIXELS // values.shape[1])
    strips = [_scaled(values[top : top + rows], levels, key) for top in range(0, len(values), rows)]
    return _from_bytes(np.concatenate(strips))


def _from_bytes(values: np.ndarray) -> Image.Image:
    return Image.fromarray(values[..., 0] if values.shape[2] == 1 else values)


def _colour_and_alpha(values: np.ndarray, key: Any) -> tuple[np.ndarray, np.ndarray | None]:
    if values.shape[2] in (2, 4):
        return values[..., :-1], values[..., -1:]
    return values, None if key is None else _WHITES[-1] * (values != key).any(axis=2, keepdims=True)


def _scaled(values: np.ndarray, levels: Levels, key: Any) -> np.ndarray:
    colour, alpha = _colour_and_alpha(values.astype(np.float64).clip(-1e100, 1e100), key)
    shares = (colour - levels.black) / (levels.white - levels.black)
    if alpha is not None:
        shares = np.concatenate([shares, alpha / levels.opaque], axis=2)
    return (np.nan_to_num(shares).clip(0, 1) * 255).round().astype(np.uint8)


def _levels_of_image(image: Image.Image, key: Any) -> Levels:
    black, white, opaque = _levels(np.atleast_3d(np.asarray(_sample(image))), key)
    white_is_zero = getattr(image, "tag_v2", {}).get(262) == 0  # a TIFF tag that Pillow applies only up to 8 bits
    return Levels(white, black, opaque) if white_is_zero else Levels(black, white, opaque)


def _levels(sample: np.ndarray, key: Any) -> Levels:
    """No format says what part of its range a camera used, so the visible values must tell.

    Values that span a quarter of a usual range keep their place in it. Any others are stretched from black to white.
    """
    whites = (1, *_WHITES) if sample.dtype.kind in "bf" else _WHITES

    def white_for(value: float) -> float:
        return next((white for white in whites if value <= white), value)

    colour, alpha = _colour_and_alpha(sample.astype(np.float64), key)
    opaque = 1.0 if alpha is None else white_for(np.nan_to_num(alpha).max())
    values = colour[np.isfinite(colour) & (True if alpha is None else alpha > 0)]
    least, most = (values.min(), values.max()) if values.size else (0, 0)
    if least == most:
        return Levels(min(0, 2 * least), white_for(most), opaque)
    if least >= 0 and white_for(most) <= min(255, 4 * (most - least)):  # bytes, in another type or divided by 255
        return Levels(0, white_for(most), opaque)
    low, high = np.percentile(values, [0.5, 99.5], method="nearest")  # less hot pixels, and marks for "no data"
    if low == high:
        low, high = least, most
    if low >= 0 and white_for(high) <= 4 * (high - low):
        return Levels(0, white_for(high), opaque)
    return Levels(low, high, opaque)

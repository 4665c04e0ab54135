"""Every kind of image that people bring gives the right pixels, or a clear error."""

import io
import struct
import sys
import zlib

import numpy as np
import pytest
import torch
from helpers import needs, noise
from PIL import Image, ImageOps

from hf_caption import ImageError
from hf_caption.models.images import open_image

PHOTO = noise(0, (48, 24))


def encoded(image, kind="PNG", **settings):
    buffer = io.BytesIO()
    image.save(buffer, kind, **settings)
    return buffer.getvalue()


def distance(first, second):
    return np.abs(np.asarray(first, dtype=float) - np.asarray(second.convert("RGB"), dtype=float)).mean()


@pytest.mark.parametrize(
    ("mode", "kind"),
    [
        ("L", "JPEG"),
        ("1", "PNG"),
        ("P", "GIF"),
        ("CMYK", "JPEG"),
        ("CMYK", "TIFF"),
        ("RGB", "WEBP"),
        ("RGB", "BMP"),
        ("RGB", "AVIF"),
    ],
)
def test_modes_and_formats(mode, kind):
    converted = PHOTO.convert(mode)
    opened = open_image(encoded(converted, kind))
    assert opened.mode == "RGB"
    assert distance(opened, converted) < 10


def test_transparency_is_flattened_on_white():
    for hidden in ((0, 0, 0), (255, 0, 0)):
        assert open_image(encoded(Image.new("RGBA", (2, 2), (*hidden, 0)))).getpixel((0, 0)) == (255, 255, 255)
        assert open_image(encoded(Image.new("RGB", (2, 2), hidden), transparency=hidden)).getpixel((0, 0)) == (255,) * 3


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_16_bits_are_scaled(kind):
    grey = PHOTO.convert("L")
    assert distance(open_image(encoded(Image.fromarray(np.asarray(grey).astype(np.uint16) * 257), kind)), grey) == 0


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_image_is_turned_upright_once(orientation, kind, tmp_path):
    from datasets import Dataset
    from datasets import Image as ImageColumn

    exif, path = Image.Exif(), tmp_path / "photo"
    exif[0x0112] = orientation
    path.write_bytes(encoded(PHOTO, kind, exif=exif))
    rows = Dataset.from_dict({"image": [str(path)]}).cast_column("image", ImageColumn())
    raw = rows.cast_column("image", ImageColumn(decode=False))
    with Image.open(io.BytesIO(path.read_bytes())) as image:
        upright = ImageOps.exif_transpose(image)
    with Image.open(path) as image:
        for source in (path, str(path), path.read_bytes(), image, rows[0]["image"], raw[0]["image"], open_image(path)):
            assert distance(open_image(source), upright) == 0


def test_broken_metadata_is_ignored():
    assert open_image(encoded(PHOTO, "JPEG", exif=b"Exif\0\0rubbish", xmp=b"\xff\xfe<")).size == PHOTO.size


def test_an_animation_gives_its_first_frame():
    assert distance(open_image(encoded(PHOTO, "GIF", save_all=True, append_images=[noise(1, PHOTO.size)])), PHOTO) == 0


def test_heic_needs_its_decoder(monkeypatch):
    needs("pillow_heif")
    import pillow_heif

    pillow_heif.from_pillow(PHOTO).save(buffer := io.BytesIO())
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "pillow_heif", None)
        patch.delitem(Image.OPEN, "HEIF", raising=False)
        with pytest.raises(ImageError, match="pip install pillow-heif"):
            open_image(buffer.getvalue())
    assert distance(open_image(buffer.getvalue()), PHOTO) < 10


def test_odd_sizes_are_the_same_in_a_batch(processor):
    images = [noise(1, size) for size in ((1, 1), (9, 3), (3, 500), (64, 48))]
    together = processor(images=images, return_tensors="pt")["pixel_values"]
    assert together.shape == (4, 3, 32, 32)
    for image, pixels in zip(images, together, strict=True):
        assert torch.equal(processor(images=np.asarray(image), return_tensors="pt")["pixel_values"][0], pixels)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "is empty"),
        (b"hello", "not an image"),
        (encoded(PHOTO, "JPEG")[:-60], "truncated"),
    ],
    ids=["missing", "empty", "text", "cut short"],
)
def test_an_error_names_the_file_and_the_cause(content, cause, tmp_path, processor):
    if content is not None:
        (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(ImageError, match=f"bad.jpg: .*{cause}"):
        processor(images=[PHOTO, tmp_path / "bad.jpg"])


def test_too_many_pixels_are_refused_from_the_header():
    png = bytearray(encoded(PHOTO))
    png[16:24] = struct.pack(">II", 20_000, 20_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    with pytest.raises(ImageError, match="20000x20000, and the limit is 1 to 250,000,000"):
        open_image(bytes(png))


def test_our_limit_stands_in_for_pillows(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert open_image(encoded(PHOTO, "JPEG")).size == PHOTO.size

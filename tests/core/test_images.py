"""Every kind of image that people bring gives the right pixels, or a clear error."""

import contextlib
import http.server
import io
import os
import random
import struct
import sys
import threading
import time
import zlib

import numpy as np
import pytest
import torch
from helpers import needs, noise
from PIL import Image, ImageCms, ImageDraw, ImageOps, PngImagePlugin

from hf_caption import ImageError
from hf_caption.core.pictures import images
from hf_caption.core.pictures.images import check_image, open_image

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


def artwork(*colours, hidden=(0, 0, 0, 0), **style):
    image = Image.new("RGBA", (60 * len(colours), 60), hidden)
    for index, colour in enumerate(colours):
        ImageDraw.Draw(image).rectangle((60 * index + 10, 10, 60 * index + 50, 50), colour, **style)
    return image


@pytest.mark.parametrize(
    "colours", [["white"], ["#f4f4f0"], ["#ffffff60"], ["red", "white"], ["black", "white"], ["#333", "white"]]
)
def test_pale_artwork_is_put_on_a_ground_that_shows_it(colours):
    image = artwork(*colours)
    opened = open_image(encoded(image))
    assert distance(opened, open_image(artwork(*colours, hidden=(255, 255, 255, 0)))) == 0
    for opened in map(open_image, (encoded(image), encoded(image.quantize()), np.asarray(image) / 255)):
        for index in range(len(colours)):
            assert np.abs(np.subtract(opened.getpixel((60 * index + 30, 30)), opened.getpixel((0, 0)))).max() > 60
    assert open_image(encoded(artwork("white").convert("L"), transparency=0)).getextrema()[0] == (64, 255)


def test_artwork_that_shows_on_white_stays_on_white():
    page = Image.new("RGBA", (60, 60), "white")
    page.putpixel((0, 0), (0, 0, 0, 0))
    fringed = artwork("black", outline="white")
    for image in (artwork("black"), artwork("yellow"), artwork("white", outline="black"), fringed, page):
        assert open_image(image).getpixel((0, 0)) == (255, 255, 255)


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


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "GIF", "BMP", "AVIF"])
def test_our_limit_stands_in_for_pillows(kind, monkeypatch):
    content = encoded(PHOTO, kind)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert open_image(content).size == PHOTO.size
    assert Image.MAX_IMAGE_PIXELS == 100


def test_a_large_image_is_shrunk_strip_by_strip(monkeypatch):
    photo = noise(2, (1203, 1001)).convert("RGBA")
    photo.putalpha(noise(3, photo.size).convert("L"))
    whole = Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo).convert("RGB")
    assert distance(open_image(photo, for_size=100), whole) == 0
    monkeypatch.setattr(images, "LARGE_PIXELS", 1_000_000)
    assert distance(open_image(photo, for_size=100), whole.reduce(5)) == 0


def png_chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png_of_48_bits(values, *chunks):
    header = struct.pack(">IIBBBBB", values.shape[1], values.shape[0], 16, {3: 2, 4: 6}[values.shape[2]], 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    body = [png_chunk(b"IHDR", header), *chunks, png_chunk(b"IDAT", zlib.compress(rows)), png_chunk(b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(body)


def tiff_of_48_bits(values, deflated):
    body = zlib.compress(values.astype("<u2").tobytes()) if deflated else values.astype("<u2").tobytes()
    tags = {256: values.shape[1], 257: len(values), 258: 16, 259: 8 if deflated else 1, 262: 2, 273: 122, 277: 3}
    tags |= {278: len(values), 279: len(body)}
    table = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<IH", 8, len(tags)) + table + bytes(4) + body


RAMP = Image.linear_gradient("L").resize((48, 64))


@pytest.mark.parametrize(
    ("dtype", "black", "white"),
    [
        ("u2", 0, 1023),
        ("u2", 0, 4095),
        (">u2", 30_000, 31_000),
        ("i4", -1000, 3000),
        ("i4", 2e9, 2e9 + 500),
        ("f4", 0, 1),
        ("f4", 0, 0.01),
        ("f4", -1, 1),
        ("f4", 280, 310),
    ],
)
def test_any_range_of_deep_values_keeps_its_contrast(dtype, black, white):
    values = (black + np.asarray(RAMP) / 255 * (white - black)).astype(dtype)
    for source in (values, encoded(Image.fromarray(values), "TIFF")):
        assert distance(open_image(source), RAMP) < 2


def test_hot_missing_and_hidden_pixels_do_not_set_the_range():
    values = np.asarray(RAMP).astype(np.float32) + 1000
    values[0, :3] = 1e9, np.nan, np.inf
    assert distance(open_image(values), RAMP) < 2
    values = np.asarray(RAMP).astype(np.uint16) * 4
    values[:, :24] = 60_000
    opened = open_image(encoded(Image.fromarray(values), transparency=60_000))
    assert opened.getpixel((0, 0)) == (255, 255, 255)
    assert distance(opened.crop((24, 0, 48, 64)), RAMP.crop((24, 0, 48, 64))) < 2


@pytest.mark.parametrize("factor", [1, 4, 16, 257])
def test_16_bit_colours_keep_their_low_bytes(factor):
    values = np.asarray(PHOTO).astype(np.uint16) * factor
    opaque = np.dstack([values, np.full(values.shape[:2], 65535)])
    for content in (*map(png_of_48_bits, (values, opaque)), *(tiff_of_48_bits(values, each) for each in (0, 1))):
        assert distance(open_image(content), PHOTO) < 1


def swapped_profile():
    """sRGB's profile, with red and blue changing places."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"temp").replace(b"bXYZ", b"rXYZ").replace(b"temp", b"bXYZ")


@pytest.mark.parametrize(
    ("mode", "kind"), [("RGB", "JPEG"), ("RGB", "TIFF"), ("RGB", "WEBP"), ("RGBA", "PNG"), ("P", "PNG")]
)
def test_a_colour_profile_is_applied_once(mode, kind):
    swapped = Image.merge("RGB", PHOTO.split()[::-1])
    stored = swapped.quantize() if mode == "P" else swapped.convert(mode)
    content = encoded(stored, kind, icc_profile=swapped_profile(), quality=100, lossless=True, subsampling=0)
    for source in (content, Image.open(io.BytesIO(content)), open_image(content)):
        assert distance(open_image(source), PHOTO) < 2


def test_srgbs_profile_and_a_broken_one_change_nothing():
    for profile in (ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), b"rubbish"):
        content = encoded(PHOTO, icc_profile=profile)
        assert distance(open_image(content), PHOTO) == 0
    grey = PHOTO.convert("L")
    assert distance(open_image(encoded(grey, icc_profile=swapped_profile())), grey) == 0


@pytest.mark.parametrize("settings", [{}, {"progressive": True}, {"restart_marker_blocks": 1}])
def test_a_jpeg_may_lack_its_end_marker_but_no_pixels(settings):
    photo = Image.fromarray(np.random.default_rng(0).integers(256, size=(32, 48, 3), dtype=np.uint8))
    content = encoded(photo, "JPEG", **settings)
    for cut in (1, 2):
        assert distance(open_image(content[:-cut]), open_image(content)) == 0
    restart = content.rfind(b"\xff\xd4") if "restart_marker_blocks" in settings else -30
    for cut in (content[:-30], content[:restart]):
        with pytest.raises(ImageError, match="truncated"):
            open_image(cut)


def test_megabytes_of_metadata_are_no_obstacle():
    text, notes = "x" * 3_000_000, PngImagePlugin.PngInfo()
    notes.add_itxt("XML:com.adobe.xmp", text, zip=True)
    notes.add_text("workflow", text, zip=True)
    swapped = Image.merge("RGB", PHOTO.split()[::-1])
    files = [encoded(swapped, pnginfo=notes, icc_profile=swapped_profile()), encoded(PHOTO, icc_profile=text.encode())]
    files += [encoded(PHOTO, kind, xmp=text.encode()) for kind in ("WEBP", "AVIF")]
    files += [encoded(PHOTO, "JPEG", icc_profile=text.encode()), encoded(PHOTO, "TIFF", description=text)]
    files += [encoded(PHOTO, "GIF", comment=text)]
    assert [distance(open_image(content), PHOTO) < 10 for content in files] == [True] * 7


def test_arrays_and_tensors_in_any_layout():
    values = np.array(PHOTO)
    tensor = torch.from_numpy(values).permute(2, 0, 1)
    arrays = [values / 255, values.astype(int), values.astype("f4"), values.transpose(2, 0, 1), values[None]]
    arrays += [np.dstack([values / 255, np.ones(values.shape[:2])])]
    for source in (*arrays, tensor, (tensor / 255).requires_grad_(), (tensor / 255).bfloat16(), tensor[None]):
        assert distance(open_image(source), PHOTO) < 0.5
    assert distance(open_image(tensor[:1]), PHOTO.getchannel(0)) == 0
    assert open_image(np.eye(5, dtype=bool)).getextrema()[0] == (0, 255)
    for source in (np.zeros((2, 8, 8, 3)), np.zeros((8, 8, 5)), np.zeros(8), np.array([["a"]])):
        with pytest.raises(ImageError, match=r"shape .*\(channels, height, width\)"):
            open_image(source)


def test_a_pipe_is_refused_and_empty_bytes_never_open_their_path(tmp_path):
    PHOTO.save(tmp_path / "a.png")
    with pytest.raises(ImageError, match="a.png: the file is empty"):
        open_image({"path": str(tmp_path / "a.png"), "bytes": b""})
    getattr(os, "mkfifo", os.mkdir)(tmp_path / "b.png")
    with pytest.raises(ImageError, match="b.png: .*not a file"):
        open_image(tmp_path / "b.png")


def test_raw_needs_its_decoder(monkeypatch):
    needs("rawpy")
    tags = {
        262: 32803,
        33421: (2, 2),
        33422: bytes([0, 1, 1, 2]),
        50706: bytes([1, 4, 0, 0]),
    }  # a Bayer mosaic in a DNG
    mosaic = Image.fromarray(np.asarray(RAMP).astype(np.uint16) * 200)
    source = {"path": "shot.DNG", "bytes": encoded(mosaic, "TIFF", tiffinfo=tags)}
    opened = open_image(source)
    assert opened.size == (24, 32) and opened.getpixel((12, 2)) < opened.getpixel((12, 30))
    with pytest.raises(ImageError, match="not a whole RAW file"):
        open_image(source | {"bytes": b"rubbish"})
    monkeypatch.setitem(sys.modules, "rawpy", None)
    with pytest.raises(ImageError, match="pip install rawpy"):
        open_image(source)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF"])
def test_a_file_cut_anywhere_is_whole_or_refused_and_the_quick_check_agrees(kind, tmp_path):
    content, path = encoded(PHOTO, kind), tmp_path / "photo"
    for length in (len(content), *random.Random(0).sample(range(len(content)), 25)):
        path.write_bytes(content[:length])
        try:
            check_image(path)
        except ImageError:
            with pytest.raises(ImageError):
                open_image(path)
        else:
            assert distance(open_image(path), open_image(content)) == 0


def test_a_download_that_trickles_ends_at_its_deadline():
    class Trickle(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            with contextlib.suppress(OSError):
                while self.wfile.write(b"x"):
                    time.sleep(0.01)

    with http.server.HTTPServer(("127.0.0.1", 0), Trickle) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(ImageError, match="limit for a download is 1 seconds"):
            open_image(f"http://127.0.0.1:{server.server_port}/a.jpg", timeout=1)

"""Small files that ask for much: pictures that declare a huge size, and SVG."""

import base64
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
from helpers import needs, noise
from PIL import Image
from test_images import PHOTO, distance, encoded, png_chunk

from hf_caption import ImageError
from hf_caption.core.pictures import image_files, image_limits, image_svg
from hf_caption.core.pictures.images import check_image, open_image, svg_title


def webp(side):
    """A lossless WebP of one colour needs no bits for its pixels."""
    content = encoded(Image.new("RGB", (16, 16)), "WEBP", lossless=True)
    return content[:21] + struct.pack("<I", side - 1 | side - 1 << 14) + content[25:]


def animated_png(side):
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 6, 0, 0, 0))
    frame = png_chunk(b"fcTL", struct.pack(">IIIIIHHBB", 0, side, side, 0, 0, 1, 1, 1, 0))
    chunks = [header, png_chunk(b"acTL", struct.pack(">II", 2, 0)), frame, png_chunk(b"IDAT", zlib.compress(bytes(9)))]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


def tiled_tiff(side):
    body = zlib.compress(bytes(99))
    tags = {256: 16, 257: 16, 258: 8, 259: 8, 262: 2, 277: 3, 322: side, 323: side, 324: 134, 325: len(body)}
    table = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<IH", 8, len(tags)) + table + bytes(4) + body


def with_size(content, marker, offset, layout, side):
    start = content.index(marker) + offset
    return content[:start] + struct.pack(layout, side, side) + content[start + struct.calcsize(layout) :]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (webp(15_500), "15500x15500, and the limit for WEBP is 1 to 70,000,000"),
        (with_size(encoded(PHOTO, "AVIF"), b"ispe", 8, ">II", 9000), "limit for AVIF"),
        (with_size(encoded(PHOTO.convert("CMYK"), "JPEG", progressive=True), b"\xff\xc2", 5, ">HH", 9000), "CMYK"),
        (with_size(encoded(PHOTO, "GIF"), b"GIF", 6, "<HH", 60_000), "limit is 1 to 250,000,000"),
        (animated_png(20_000), "limit for an animated PNG"),
        (tiled_tiff(24_000), "tile .* limit of 800,000,000 bytes"),
    ],
    ids=["webp", "avif", "jpeg", "gif", "png", "tiff"],
)
def test_each_format_has_a_limit_that_is_checked_before_decoding(content, cause):
    with pytest.raises(ImageError, match=cause):
        open_image(content)


def test_heic_has_limits_of_its_own(monkeypatch):
    needs("pillow_heif")
    import pillow_heif

    pillow_heif.register_heif_opener()
    monkeypatch.setattr(image_limits, "MAX_COSTLY_PIXELS", 1000)
    assert open_image(encoded(PHOTO, "HEIF")).size == PHOTO.size
    with pytest.raises(ImageError, match="HEIC with alpha or over 8 bits"):
        open_image(encoded(PHOTO.convert("I;16"), "HEIF"))


def test_the_largest_webp_is_read_under_a_cap_on_memory():
    if sys.platform != "linux":
        pytest.skip("only Linux enforces the cap")
    code = """if True:
        import resource, sys
        from hf_caption.core.pictures.images import open_image
        resource.setrlimit(resource.RLIMIT_DATA, (1_400_000_000,) * 2)
        assert open_image(sys.stdin.buffer.read(), for_size=224).getextrema()[0] == (0, 0)
    """
    content = webp(int(image_limits.MAX_COSTLY_PIXELS**0.5))
    subprocess.run([sys.executable, "-c", code], input=content, check=True, cwd=Path(__file__).parents[2])


def test_only_large_images_wait_for_their_turn(monkeypatch):
    turns = []
    monkeypatch.setattr(image_limits, "MAX_COSTLY_PIXELS", 2000)
    monkeypatch.setattr(image_files, "_has_16_bit_colours", lambda _: turns.append(image_limits._TURN.locked()))
    for kind in ("PNG", "WEBP", "PNG"):
        assert distance(open_image(encoded(PHOTO, kind)), PHOTO) < 10
    assert turns == [False, True, False]


def svg(body):
    spaces = 'xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink"'
    return f'<svg {spaces} viewBox="0 0 40 20">{body}</svg>'.encode()


def test_an_svg_is_drawn_with_its_words_and_embedded_pictures(tmp_path):
    needs("resvg_py")
    red = base64.b64encode(encoded(Image.new("RGB", (2, 2), "red"))).decode()
    body = f'<defs><image id="a" width="20" height="20" href="data:image/png;base64,{red}"/></defs>'
    body += '<use xlink:href="#a"/><text x="22" y="14" font-family="Absent" fill="white">Hi</text>'
    (path := tmp_path / "a.svg").write_bytes(svg(body).decode().encode("utf-16"))
    check_image(path)
    opened = open_image(path)
    assert opened.size == (1024, 512) and opened.getpixel((256, 256)) == (255, 0, 0)
    assert opened.crop((530, 0, 1024, 512)).getextrema()[0] == (64, 255)


def test_an_svg_reads_no_other_file(tmp_path, monkeypatch):
    needs("resvg_py")
    monkeypatch.chdir(tmp_path)
    noise(0).save(path := tmp_path / "private.png")
    links = [f'{name}="{link}"' for name in ("href", "xlink:href") for link in (path, path.name, path.as_uri())]
    body = "".join(f'<image width="40" height="20" {link}/>' for link in links)
    inner = base64.b64encode(svg(body)).decode()
    body += f'<image width="40" height="20" href="data:image/svg+xml;base64,{inner}"/>'
    body += f'<filter id="f"><feImage href="{path}"/></filter><rect width="40" height="20" filter="url(#f)"/>'
    assert open_image(svg(body)).getextrema() == ((255, 255),) * 3
    with pytest.raises(ImageError, match="not a whole SVG"):
        open_image(f'<!DOCTYPE svg [<!ENTITY x SYSTEM "{path}">]>'.encode() + svg("<text>&x;</text>"))


def test_an_svg_that_is_broken_or_past_a_limit_is_refused(monkeypatch):
    needs("resvg_py")
    for content, cause in (
        (svg("<g>"), "not a whole SVG"),
        (b"<html>" + svg("") + b"</html>", "not an image"),
        (svg("<g>" * 5000 + "</g>" * 5000), "nested deeper"),
        (svg(" " * 20_000_000), "limit for an SVG"),
        (svg("").replace(b"viewBox", b'width="0" viewBox'), "not a valid SVG"),
    ):
        with pytest.raises(ImageError, match=cause):
            open_image(content)
    monkeypatch.setattr(image_svg, "MAX_SVG_SECONDS", 0)
    with pytest.raises(ImageError, match="limit of 0 seconds"):
        open_image(svg(""))
    monkeypatch.setattr(image_svg, "find_spec", lambda _: None)
    with pytest.raises(ImageError, match="pip install resvg-py"):
        open_image(svg(""))


def test_an_svgs_own_title():
    assert svg_title(svg("<title> Sales &amp;\n costs </title>")) == "Sales & costs"
    stock = ["", "Artboard 1 Copy", "Layer_1", "ic_home_24px", "logo.svg", "Created with Sketch."]
    others = [svg("<g><title>a part</title></g>"), svg("<title>cut"), encoded(PHOTO), PHOTO, "absent.svg"]
    for source in (*(svg(f"<title>{title}</title>") for title in stock), *others):
        assert svg_title(source) is None

"""A rotation that is stored in a photo's sidecar."""

from pathlib import Path

import numpy as np
import pytest
from helpers import needs, noise
from PIL import Image, ImageOps

from hf_caption.core.pictures.image_sidecars import turned_by_sidecar
from hf_caption.core.pictures.images import open_image

PHOTO = noise(0)
SPACES = {
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "darktable": "http://darktable.sf.net/",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
}


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, orientation=1):
    exif = Image.Exif()
    exif[274] = orientation
    PHOTO.save(name, exif=exif)
    return name


def sidecar(name, attributes="", elements=""):
    spaces = " ".join(f'xmlns:{prefix}="{space}"' for prefix, space in SPACES.items())
    Path(name).write_text(f"<rdf:RDF {spaces}><rdf:Description {attributes}>{elements}</rdf:Description></rdf:RDF>")


def upright(name):
    with Image.open(name) as image:
        return ImageOps.exif_transpose(image)


def seen(name):
    return open_image(name).tobytes()


def turned(orientation):
    return upright(save("expected.png", orientation)).tobytes()


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_sidecars_orientation_replaces_the_photos_own(name):
    for own in range(1, 9):
        save(name, own)
        for wanted in range(1, 9):
            sidecar(f"{name}.xmp", f'tiff:Orientation="{wanted}"')
            assert seen(name) == turned(wanted)


def test_a_raw_files_own_orientation_is_replaced_too():
    needs("rawpy")
    mosaic = Image.fromarray(np.asarray(PHOTO.convert("L")).astype(np.uint16) * 200)
    sidecar("a.xmp", 'tiff:Orientation="8" photoshop:SidecarForExtension="DNG"')
    for own in range(1, 9):
        mosaic.save(
            "a.dng", "TIFF", tiffinfo={262: 32803, 33421: (2, 2), 33422: b"\0\1\1\2", 50706: b"\1\4\0\0", 274: own}
        )
        assert turned_by_sidecar("a.dng", upright(save("decoded.png", own))).tobytes() == turned(8)


def test_darktables_last_flip_that_is_not_undone_counts():
    steps = "".join(
        f'<rdf:li darktable:operation="flip" darktable:enabled="1" darktable:params="{flip}"/>'
        for flip in ("ffffffff", "05000000", "02000000")
    )
    history = f"<darktable:history><rdf:Seq>{steps}</rdf:Seq></darktable:history>"
    for end, orientation in ((1, 3), (2, 6), (3, 2)):
        sidecar("a.png.xmp", f'darktable:history_end="{end}"', history)
        assert seen(save("a.png", 3)) == turned(orientation)


@pytest.mark.parametrize(
    ("sign", "orientation"),
    [
        ("", 6),
        ('exif:PixelXDimension="4000" exif:PixelYDimension="3000"', 6),
        ('exif:PixelXDimension="3000" exif:PixelYDimension="4000"', 1),
        ('photoshop:SidecarForExtension="HEIC"', 1),
        ("broken", 1),
    ],
)
def test_a_photo_that_was_exported_upright_is_not_turned_again(sign, orientation):
    sidecar("a.xmp", sign, "<tiff:Orientation>6</tiff:Orientation>")
    assert seen(save("a.png")) == turned(orientation)


@pytest.mark.parametrize("other", ["a.CR2", "a.3fr", "A.MOV"])
def test_another_files_sidecar_turns_nothing(other):
    sidecar("a.xmp", 'tiff:Orientation="6"')
    Path(other).touch()
    assert seen(save("a.png")) == turned(1)

"""Captions as photo metadata, read back by an ExifTool of the test's own."""

import json
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import needs, noise, unavailable
from open_folder import save_open_model
from PIL import Image

from hf_caption.inference import caption
from hf_caption.inference.outputs import Run, Xmp

TEXT = ' "Café" <b> & &amp; $1 @x \\n\n-execute\nsecond line'
PHOTOS = ["-a.jpg", "b %d.png", "#c.tif", "é.webp"]


@pytest.fixture(autouse=True)
def _photos(tmp_path, monkeypatch):
    if not shutil.which("exiftool"):
        unavailable("needs ExifTool")
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(PHOTOS):
        noise(seed).save(name)


def exiftool(*arguments):
    return subprocess.run(["exiftool", "-overwrite_original", *arguments], check=True, capture_output=True).stdout


def read(*names):
    command = ["exiftool", "-json", "-XMP:all", "--", *names]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def write(names, text=TEXT, keywords=("dog", "<crème>, 1"), embed=True, overwrite=False):
    """The rows of the images that were not done already."""
    output = Xmp(embed, Run({"keywords": 2}, overwrite))
    with output.opened():
        rows = [{"image": name, "caption": text, "keywords": list(keywords)} for name in output.take_up(names)[0]]
        output.write(rows)
    return rows


def pixels(name):
    with Image.open(name) as image:
        return image.tobytes()


def test_embedded_text_reads_back_and_the_pixels_stay():
    noise(7).save("really a png.jpg", "PNG")
    names = [*PHOTOS, "really a png.jpg"]
    if sys.platform == "linux":
        names += [shutil.copy(PHOTOS[0], "line\nbreak.jpg"), shutil.copy(PHOTOS[0], "n" * 251 + ".jpg")]
    os.chmod(PHOTOS[0], 0o640)
    before = [(pixels(name), os.stat(name).st_mode) for name in names]
    assert not any("error" in row for row in write(names))
    for tags in read(*names):
        assert tags["Description"] == tags["AltTextAccessibility"] == TEXT
        assert tags["Subject"] == tags["HierarchicalSubject"] == ["dog", "<crème>, 1"]
    assert [(pixels(name), os.stat(name).st_mode) for name in names] == before
    assert sorted(os.listdir()) == sorted(names) and write(names) == []


def test_sidecars_have_both_names_and_a_raw_file_is_never_written_to():
    Path("-a.CR2").write_bytes(b"raw")
    before = Path("é.webp").read_bytes()
    write(["-a.CR2"], "the raw one")
    write(["-a.jpg", "é.webp"], embed=False)
    found = {tags["SourceFile"]: tags["Description"] for tags in read(*map(str, Path().glob("*.xmp")))}
    assert found == dict.fromkeys(["-a.xmp", "-a.CR2.xmp"], "the raw one") | dict.fromkeys(
        ["-a.jpg.xmp", "é.xmp", "é.webp.xmp"], TEXT
    )
    assert Path("-a.CR2").read_bytes() == b"raw" and Path("é.webp").read_bytes() == before


def test_the_users_own_words_are_kept_and_never_hidden():
    for name in ("xmp.jpg", "exif.jpg", "camera.jpg", "lightroom.jpg"):
        noise(0).save(name)
    exiftool(
        *("-XMP:Description=Mine", "-XMP:Description-de=Meins", "-Subject=Dog", "-TagsList=Pets/Dog", "xmp.jpg"),
        *("-execute", "-EXIF:ImageDescription=Older", "-IPTC:Keywords=2024", "exif.jpg"),
        *("-execute", "-EXIF:ImageDescription=OLYMPUS DIGITAL CAMERA   ", "camera.jpg"),
        *("-execute", "-XMP:Description=Beside", "-XMP:Rating=4", "-XMP-crs:Exposure2012=0.5", "lightroom.xmp"),
    )
    for overwrite in (False, True):
        write(["exif.jpg", "lightroom.jpg"], "ours", ["dog", "lawn"], embed=False, overwrite=overwrite)
        write(["xmp.jpg", "camera.jpg"], "ours", ["dog", "lawn"], overwrite=overwrite)
    xmp, exif, camera, *sidecars = read("xmp.jpg", "exif.jpg.xmp", "camera.jpg", "lightroom.xmp", "lightroom.jpg.xmp")
    assert (xmp["Description"], xmp["Description-de"], xmp["AltTextAccessibility"]) == ("Mine", "Meins", "ours")
    assert (xmp["Subject"], xmp["TagsList"]) == (["Dog", "lawn"], ["Pets/Dog", "lawn"])
    assert xmp["HierarchicalSubject"] == ["Pets|Dog", "lawn"]
    assert (exif["Description"], exif["Subject"]) == ("Older", [2024, "dog", "lawn"])
    assert camera["Description"] == "ours"
    for tags in sidecars:
        assert (tags["Description"], tags["Rating"], tags["Exposure2012"]) == ("Beside", 4, 0.5)


def test_overwrite_replaces_our_caption_unless_the_user_has_edited_it():
    write(PHOTOS[:2], "first")
    exiftool("-XMP:Description=Edited", "--", PHOTOS[1])
    write(PHOTOS[:2], "second", overwrite=True)
    assert [tags["Description"] for tags in read(*PHOTOS[:2])] == ["second", "Edited"]


def test_a_file_that_cannot_be_written_spoils_one_row():
    Path("b %d.png.xmp").write_text("my notes")
    rows = write(PHOTOS, embed=False)
    assert [row["image"] for row in rows if "error" in row] == ["b %d.png"] and "b %d.png.xmp" in rows[1]["error"]
    assert Path("b %d.png.xmp").read_text() == "my notes"


def test_a_run_writes_its_captions_and_any_keywords_that_the_model_has(model_folder, tmp_path):
    (row,) = caption(PHOTOS[0], model=save_open_model(tmp_path), backend="torch", xmp="sidecar")
    assert exiftool("-s3", "-sep", "|", "-Subject", "./-a.xmp").decode().strip() == "|".join(row["keywords"]) != ""
    rows = list(caption(PHOTOS[1:], model=model_folder, backend="torch", xmp="embed", sentence=True))
    assert [tags["Description"] for tags in read(*PHOTOS[1:])] == [row["caption"] for row in rows]


WRITER = """
import itertools, sys
from hf_caption.inference.outputs import Run, Xmp
output = Xmp(True, Run({}, overwrite=True))
with output.opened():
    for turn in itertools.count():
        output.write([{"image": name, "caption": f"turn {turn}"} for name in sys.argv[1:]])
        print(flush=True)
"""


def test_a_kill_leaves_every_photo_whole_and_no_exiftool_running():
    needs("psutil")
    import psutil

    before, chance = list(map(pixels, PHOTOS)), random.Random(0)
    for also_exiftool in (False, True):
        with subprocess.Popen([sys.executable, "-c", WRITER, *PHOTOS], stdout=subprocess.PIPE) as writer:
            assert writer.stdout.readline()
            children = psutil.Process(writer.pid).children()
            time.sleep(chance.uniform(0, 0.1))
            for process in [writer, *children] if also_exiftool else [writer]:
                process.kill()
        deadline = time.monotonic() + 30
        while any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in children):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        assert list(map(pixels, PHOTOS)) == before
    assert all(tags["Description"].startswith("turn") for tags in read(*PHOTOS))
    assert not any("error" in row for row in write(PHOTOS))

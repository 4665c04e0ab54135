"""Captions as photo metadata, read back by an ExifTool of the test's own."""

import io
import json
import os
import random
import shutil
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import needs, noise, unavailable
from open_folder import save_open_model
from PIL import Image, PngImagePlugin

from hf_caption.inference import caption
from hf_caption.inference.bulk import _mark_for_review
from hf_caption.inference.outputs import Run, Xmp
from hf_caption.inference.outputs.xmp.exiftool import ExifTool

TEXT = ' "Café" <b> & &amp; $1 @x \\n\n-execute\nsecond line'
PHOTOS = ["-a.jpg", "b %d.png", "#c.tif", "é.webp"]
MARK = "caption to review"
DESCRIPTION, ALT_TEXT = "XMP-dc:Description", "XMP-iptcCore:AltTextAccessibility"


@pytest.fixture(scope="module", autouse=True)
def _exiftools():
    """Two processes for all tests, as each takes a third of a second to warm up: the user's, and one for our runs."""
    global USERS_TOOL, OUR_TOOL
    if not shutil.which("exiftool"):
        unavailable("needs ExifTool")
    command = ["exiftool", "-stay_open", "True", "-@", "-", "-common_args", "-overwrite_original"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with ExifTool.running() as OUR_TOOL, subprocess.Popen(command, **pipes) as USERS_TOOL:
        yield
        USERS_TOOL.stdin.write(b"-stay_open\nFalse\n")


@pytest.fixture(autouse=True)
def _photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(PHOTOS):
        noise(seed).save(name)


def exiftool(name, *arguments):
    path = "#[CSTR]" + os.path.abspath(name).replace("\\", "/").replace("\n", "\\n")
    USERS_TOOL.stdin.write("\n".join([*arguments, path, "-execute\n"]).encode(errors="surrogateescape"))
    USERS_TOOL.stdin.flush()
    answer = b""
    while (line := USERS_TOOL.stdout.readline()).strip() != b"{ready}":
        assert line and not line.startswith(b"Error"), line
        answer += line
    return answer


def read(*names, tags="XMP:all"):
    return [json.loads(exiftool(name, "-json", f"-{tags}"))[0] for name in names]


def write(names, text=TEXT, keywords=("dog", "<crème>, 1"), embed=True, overwrite=False, **details):
    """The rows of the images that were not done already. As in `apply`, a reviewed row is written in any case."""
    output = Xmp(embed, Run({"keywords": 2}, overwrite))
    output.tool = OUR_TOOL
    left = names if details.get("reviewed") else output.take_up(names)[0]
    rows = [{"image": name, "caption": text, "keywords": list(keywords), **details} for name in left]
    output.write(rows)
    return rows


def photo(name, *tags):
    noise(0).save(name)
    if tags:
        exiftool(name, *tags)
    return name


def texts(name):
    (tags,) = read(name)
    return tags.get("Description"), tags.get("AltTextAccessibility")


def listed(name, tag="Subject"):
    words = read(name)[0].get(tag, [])
    return words if isinstance(words, list) else [words]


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
    found = {Path(tags["SourceFile"]).name: tags["Description"] for tags in read(*map(str, Path().glob("*.xmp")))}
    assert found == dict.fromkeys(["-a.xmp", "-a.CR2.xmp"], "the raw one") | dict.fromkeys(
        ["-a.jpg.xmp", "é.xmp", "é.webp.xmp"], TEXT
    )
    assert Path("-a.CR2").read_bytes() == b"raw" and Path("é.webp").read_bytes() == before


def test_the_users_own_words_are_kept_and_never_hidden():
    photo("xmp.jpg", "-XMP:Description=Mine", "-XMP:Description-de=Meins", "-Subject=Dog", "-TagsList=Pets/Dog")
    photo("exif.jpg", "-EXIF:ImageDescription=Older", "-IPTC:Keywords=2024")
    photo("camera.jpg", "-EXIF:ImageDescription=OLYMPUS DIGITAL CAMERA   ")
    photo("lightroom.jpg", "-XMP:Title=Inside")
    exiftool("lightroom.xmp", "-XMP:Description=Beside", "-XMP:Rating=4", "-XMP-crs:Exposure2012=0.5")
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
    assert [tags.get("Title") for tags in sidecars] == [None, "Inside"]


def test_overwrite_replaces_our_caption_unless_the_user_has_edited_it():
    write(PHOTOS[:2], "first")
    exiftool(PHOTOS[1], "-XMP:Description=Edited")
    write(PHOTOS[:2], "second", overwrite=True)
    assert [tags["Description"] for tags in read(*PHOTOS[:2])] == ["second", "Edited"]


def test_a_file_that_cannot_be_written_spoils_one_row():
    Path("b %d.png.xmp").write_text("my notes")
    rows = write(PHOTOS, embed=False)
    assert [row["image"] for row in rows if "error" in row] == ["b %d.png"] and "b %d.png.xmp" in rows[1]["error"]
    assert Path("b %d.png.xmp").read_text() == "my notes"


def test_a_run_writes_its_captions_and_any_keywords_that_the_model_has(model_folder, tmp_path):
    (row,) = caption(PHOTOS[0], model=save_open_model(tmp_path), backend="torch", xmp="sidecar")
    assert [word for word in listed("-a.xmp") if word != MARK] == row["keywords"] != []
    rows = list(caption(PHOTOS[1:], model=model_folder, backend="torch", xmp="embed", sentence=True))
    assert [tags["Description"] for tags in read(*PHOTOS[1:])] == [row["caption"] for row in rows]


def test_a_first_sidecar_hides_nothing():
    wanted = {"Rating": 4, "Label": "Green", "Title": "Summer", "Creator": "Ann", "Rights": "Mine", "RegionName": "Bo"}
    edits = ["-XMP-crs:Exposure2012=1", "-XMP-tiff:Orientation#=6", "-EXIF:Orientation#=1"]
    photo("xmp.jpg", *(f"-XMP:{name}={value}" for name, value in wanted.items()), *edits)
    photo("iptc.jpg", "-IPTC:ObjectName=Summer", "-IPTC:By-line=Ann", "-IPTC:City=Köln", "-EXIF:Copyright=Mine")
    photo("xp.jpg", "-XPTitle=Summer", "-XPAuthor=Ann", "-XPComment=Été", "-XPKeywords=Bo;Köln", "-EXIF:Rating=4")
    write(["xmp.jpg", "iptc.jpg", "xp.jpg"], "ours", ["dog"], embed=False)
    xmp, iptc, xp = read("xmp.jpg.xmp", "iptc.jpg.xmp", "xp.xmp")
    assert wanted.items() <= xmp.items() and xmp["Description"] == "ours"
    assert "Exposure2012" not in xmp and xmp["Orientation"] == "Horizontal (normal)"
    assert [iptc[name] for name in ("Title", "Creator", "City", "Rights")] == ["Summer", "Ann", "Köln", "Mine"]
    assert [xp[name] for name in ("Title", "Creator", "Description", "Rating")] == ["Summer", "Ann", "Été", 4]
    assert xp["Subject"] == xp["HierarchicalSubject"] == ["Bo", "Köln", "dog"]


def test_darktable_exports_the_photos_rating_and_title_with_our_caption():
    if not shutil.which("darktable-cli"):
        unavailable("needs darktable")
    write([photo("a.jpg", "-XMP:Rating=4", "-XMP:Title=Summer")], "a dog", ["lawn"], embed=False, review=True)
    folders = ["--configdir", "config", "--cachedir", "config"]
    command = ["darktable-cli", "a.jpg", "out.jpg", "--core", "--disable-opencl", *folders]
    subprocess.run(command, check=True, capture_output=True, timeout=120)
    (tags,) = read("out.jpg")
    assert (tags["Rating"], tags["Title"], tags["Description"]) == (4, "Summer", "a dog")
    assert {"lawn", MARK} <= set(tags["Subject"])


@pytest.mark.parametrize("embed", [False, True])
@pytest.mark.parametrize(("encoding", "word"), [("utf-8", "Köln €"), ("cp1252", "Köln €"), ("cp1251", "Москва")])
def test_older_text_is_the_users_and_is_never_garbled(embed, encoding, word):
    stored = word.encode(encoding)
    blank = "x" * len(stored)
    photo("iptc.jpg", f"-IPTC:Caption-Abstract={blank}", f"-IPTC:Keywords={blank}")
    photo("exif.jpg", f"-EXIF:ImageDescription={blank}")
    for path in map(Path, ("iptc.jpg", "exif.jpg")):
        path.write_bytes(path.read_bytes().replace(blank.encode(), stored))
    notes = PngImagePlugin.PngInfo()
    notes.add(b"tEXt", b"Description\0" + stored)
    noise(0).save("text.png", pnginfo=notes)
    names = ["iptc.jpg", "exif.jpg", "text.png"]
    assert not any("error" in row for row in write(names, "ours", ["dog"], embed=embed))
    targets = [name if embed else f"{name}.xmp" for name in names]
    is_known = encoding != "cp1251"
    assert [texts(name) for name in targets] == [(word if is_known and not embed else None, "ours")] * 3
    assert listed(targets[0]) == [word] * is_known + ["dog"]
    assert all(stored in Path(name).read_bytes() for name in names)


STOCK = ["SONY DSC", "KODAK Digital Still Camera", "oznor", "cof_vivid", r"DCIM\100GOPRO\GOPR0001.JPG", "ACME Z9"]
STOCK += ["<Digimax S500 / Kenox S500>", "Exif_JPEG_420", "SAMSUNG"]


@pytest.mark.parametrize("text", [*STOCK, "Olympus", "My first digital camera", "Dav"])
def test_a_cameras_text_gives_way_also_for_readers_that_prefer_exif(text):
    write([photo("a.jpg", f"-EXIF:ImageDescription={text}", "-Make=Acme", "-Model=Z9")], "ours")
    assert read("a.jpg", tags="EXIF:all")[0]["ImageDescription"] == ("ours" if text in STOCK else text)
    assert texts("a.jpg")[0] == ("ours" if text in STOCK else None)


@pytest.mark.parametrize("target", ["a.jpg", "a.jpg.xmp"])
def test_what_replaced_a_cameras_text_follows_the_description(target):
    embed = target == "a.jpg"
    write([photo("a.jpg", "-EXIF:ImageDescription=dav", "-IPTC:Caption-Abstract=dav", "-IPTCDigest=new")], embed=embed)
    for correction in ("Our flat", "Our first flat"):
        exiftool(target, f"-{DESCRIPTION}={correction}")
        assert "error" not in write(["a.jpg"], embed=embed)[0]
        (tags,) = read(target, tags="all")
        assert tags["ImageDescription"] == tags.get("Caption-Abstract", correction) == correction
        assert tags.get("IPTCDigest") == tags.get("CurrentIPTCDigest")


def test_a_photo_keeps_its_only_date_its_attributes_and_its_hard_links():
    names = [photo("undated.jpg"), photo("dated.jpg", "-DateTimeOriginal=2001:01:01 12:00:00"), photo("linked.jpg")]
    os.link("linked.jpg", "album.jpg")
    os.utime("undated.jpg", (1e9, 1e9))
    os.utime("dated.jpg", (1e9, 1e9))
    try:
        os.setxattr("undated.jpg", "user.xdg.tags", b"family")
    except (AttributeError, OSError):
        attributes = None
    else:
        attributes = os.listxattr("undated.jpg")
    assert not any("error" in row for row in write(names, "ours"))
    assert os.path.getmtime("undated.jpg") == 1e9 < os.path.getmtime("dated.jpg")
    assert attributes is None or os.listxattr("undated.jpg") == attributes
    assert os.path.samefile("linked.jpg", "album.jpg") and texts("linked.jpg.xmp") == texts("undated.jpg")


def segment(marker, content):
    return bytes([0xFF, marker]) + struct.pack(">H", len(content) + 2) + content


PACKET = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
PACKET += b'<rdf:Description xmlns:my="urn:my/"><my:box>12</my:box></rdf:Description></rdf:RDF></x:xmpmeta>'


@pytest.mark.parametrize("place", ["none", "before", "after"])
def test_a_second_picture_and_a_video_stay_whole_in_any_order_of_segments(place):
    noise(0).save(stream := io.BytesIO(), "MPO", save_all=True, append_images=[noise(1)])
    content = bytearray(stream.getvalue() + b"\0\0\0\x18ftypmp42 a video")
    xmp = b"" if place == "none" else segment(0xE1, b"http://ns.adobe.com/xap/1.0/\0" + PACKET)
    index = content.index(b"MPF\0") + 4
    second = content.index(b"\xff\xd8\xff", 2)
    at = content.index(b"\xff\xdb") if place == "after" else index - 8
    if place == "after":
        where = content.index(struct.pack("<I", second - index), index)
        struct.pack_into("<I", content, where, second - index + len(xmp))
    Path("a.jpg").write_bytes(content[:at] + xmp + content[at:])
    assert "error" not in write(["a.jpg"], "ours")[0] and texts("a.jpg")[0] == "ours"
    with Image.open("a.jpg") as new, Image.open(stream) as old:
        new.seek(1)
        old.seek(1)
        assert new.tobytes() == old.tobytes()
    assert Path("a.jpg").read_bytes().endswith(content[second:]) and (not xmp or read("a.jpg")[0]["Box"] == 12)


def test_xmp_under_a_misspelt_header_is_not_hidden_by_a_second_packet():
    path = Path(photo("a.jpg", "-Subject=Mine", "-XMP:Rating=4"))
    path.write_bytes(path.read_bytes().replace(b"http://ns.adobe.com/xap/1.0/\0", b"XMP\0://ns.adobe.com/xap/1.0/\0"))
    assert "error" not in write(["a.jpg"], keywords=["dog"])[0] and path.read_bytes().count(b"<x:xmpmeta") == 1
    assert listed("a.jpg") == ["Mine", "dog"] and read("a.jpg")[0]["Rating"] == 4


@pytest.mark.parametrize("name", ["a.jpg", "a.webp"])
@pytest.mark.parametrize("packet", [PACKET[:-45], PACKET.replace(b"12", b"1 < 2 & 3"), b"box 12"])
def test_a_photo_whose_xmp_cannot_be_parsed_is_left_alone_and_can_have_a_sidecar(name, packet):
    noise(0).save(name, xmp=packet)
    before = Path(name).read_bytes()
    assert "--xmp sidecar" in write([name])[0]["error"] and Path(name).read_bytes() == before
    assert "error" not in write([name], "ours", embed=False)[0] and texts("a.xmp")[0] == "ours"


@pytest.mark.parametrize("fault", ["tag", "video", "page", "race"])
def test_a_rewritten_photo_that_has_lost_something_never_replaces_the_original(fault, monkeypatch):
    def spoil(path, changes, write=OUR_TOOL.write):
        write(path, [*changes, ("ExifIFD:ISO=", "")] if fault == "tag" else changes)
        if fault == "race":
            os.utime(name, (1e9, 1e9))
        elif fault != "tag":
            os.truncate(path, os.path.getsize(path) - 2000)

    name = photo("a.png" if fault == "page" else "a.jpg", "-ExifIFD:ISO=100")
    Path(name).write_bytes(before := Path(name).read_bytes() + b"video" * 400)
    monkeypatch.setattr(OUR_TOOL, "write", spoil)
    assert ("Run again" if fault == "race" else "left alone") in write([name])[0]["error"]
    assert Path(name).read_bytes() == before and not list(Path().glob(".*partial"))


@pytest.mark.parametrize("other", ["a.CR2", "a.3fr", "A.MOV", "a.mp4"])
def test_the_sidecar_of_a_raw_file_or_a_video_is_not_ours(other):
    Path(other).touch()
    exiftool("a.xmp", "-XMP:Description=The other one")
    before = Path("a.xmp").read_bytes()
    write([photo("a.jpg")], "ours", embed=False)
    assert Path("a.xmp").read_bytes() == before and texts("a.jpg.xmp")[0] == "ours"


@pytest.mark.parametrize("embed", [False, True])
def test_nothing_is_written_in_another_programs_library(embed):
    os.mkdir("My.photoslibrary")
    name = photo("My.photoslibrary/a.jpg")
    before = Path(name).read_bytes()
    left, (refused,) = Xmp(embed, Run({})).take_up([name])
    assert not left and "another program manages" in refused["error"]
    assert "error" in write([name], embed=embed, reviewed=True)[0]
    assert os.listdir("My.photoslibrary") == ["a.jpg"] and Path(name).read_bytes() == before


def test_doubtful_captions_are_marked_and_counted_until_they_are_corrected(caplog):
    output = Xmp(True, Run({}))
    with output.opened():
        output.write([{"image": name, "caption": "ours", "review": name != PHOTOS[0]} for name in PHOTOS])
    assert f'3 photos need a look: search for the keyword "{MARK}"' in caplog.text
    exiftool(PHOTOS[1], f"-{DESCRIPTION}=Mine")
    write(PHOTOS, keywords=[])
    assert [listed(name) for name in PHOTOS] == [[], [], [MARK], [MARK]] and texts(PHOTOS[1]) == ("Mine", None)


@pytest.mark.parametrize("target", ["a.jpg", "a.jpg.xmp"])
def test_a_reviewed_row_replaces_only_ours_and_outlives_overwrite(target):
    embed = target == "a.jpg"
    write([photo("a.jpg", "-Subject=Mine")], "a cat", ["cat", "lawn"], embed, review=True)
    output = Xmp(embed, Run({}, overwrite=True))
    output.tool = OUR_TOOL
    row = {"image": "a.jpg", "caption": "a cat", "review": True}
    assert not output.would_change(row) and output.would_change(row | {"reviewed": True})
    for text in ("A dog", "Rex"):
        write(["a.jpg"], text, ["dog", "lawn"], embed, reviewed=True, review=False)
        before = os.stat(target).st_ino, Path(target).read_bytes()
        write(["a.jpg"], text, ["dog", "lawn"], embed, reviewed=True, review=False)
        write(["a.jpg"], "a fox", ["fox"], embed, overwrite=True, review=True)
        assert (os.stat(target).st_ino, Path(target).read_bytes()) == before
        assert texts(target) == (text, text) and sorted(listed(target)) == ["Mine", "dog", "lawn"]
    exiftool(target, f"-{DESCRIPTION}=Mine")
    write(["a.jpg"], "Max", [], embed, reviewed=True)
    assert texts(target) == ("Mine", None) and listed(target) == ["Mine"]


def test_what_the_first_release_wrote_is_recognised():
    released = [f"-{DESCRIPTION}=old", f"-{ALT_TEXT}=old", "-XMP:CaptionWriter=hf-caption", "-Subject=lawn"]
    names = [photo("kept.jpg", *released), photo("edited.jpg", *released, f"-{DESCRIPTION}=Mine")]
    assert write(names) == []
    write(names, "new", ["deleted"], overwrite=True)
    assert texts("kept.jpg") == ("new", "new") and texts("edited.jpg")[0] == "Mine" and listed("kept.jpg") == ["lawn"]
    for name in ("a.xmp", "a.jpg.xmp"):
        exiftool(name, *released)
    exiftool("a.jpg.xmp", f"-{DESCRIPTION}=Mine")
    write([photo("a.jpg", "-XMP:Rating=4")], embed=False)
    assert texts("a.xmp") == texts("a.jpg.xmp") == ("Mine", None) and read("a.jpg.xmp")[0]["Rating"] == 4


def test_a_photo_with_texts_of_its_own_gets_keywords_once():
    write([photo("a.jpg", f"-{DESCRIPTION}=Mine", f"-{ALT_TEXT}=Mine too")], keywords=["dog"])
    assert texts("a.jpg") == ("Mine", "Mine too") and listed("a.jpg") == ["dog"] and write(["a.jpg"]) == []


def test_an_edit_in_one_of_a_photos_files_is_honoured_in_the_others():
    write([photo("a.jpg")], "ours", ["dog", "cat"])
    exiftool("a.jpg", "-Subject-=cat", "-HierarchicalSubject-=cat")
    write(["a.jpg"], "new", ["dog", "cat", "sky"], embed=False, overwrite=True)
    exiftool("a.jpg.xmp", f"-{DESCRIPTION}=Mine", "-Subject-=dog", "-HierarchicalSubject-=dog")
    for embed, name in ((False, "a.xmp"), (True, "a.jpg")):
        write(["a.jpg"], "newer", ["dog", "cat", "sky"], embed, overwrite=True)
        assert texts(name) == ("Mine", None) and listed(name) == ["sky"]


@pytest.mark.parametrize("target", ["a.jpg", "a.jpg.xmp"])
def test_xmp_that_fills_several_segments_is_kept(target):
    photo("a.jpg", "-XMP-GDepth:Software=" + "x" * 70_000, "-XMP:Rating=4", "-XMP:RegionName=Bo")
    assert "error" not in write(["a.jpg"], "ours", embed=target == "a.jpg")[0]
    (tags,) = read(target)
    assert (tags["Description"], tags["Rating"], tags["RegionName"]) == ("ours", 4, "Bo")
    assert len(read("a.jpg", tags="XMP-GDepth:all")[0]["Software"]) == 70_000


@pytest.mark.parametrize("seed", range(8))
def test_no_value_that_the_user_set_or_removed_ever_changes(seed):
    chance = random.Random(seed)
    embed, words = seed % 2 == 0, ["dog", "cat", "lawn", "sky", "sea"]
    target = photo("a.jpg", *["-EXIF:ImageDescription=dav"] * (seed % 4 < 2))
    theirs, has_word, seen, ours = {}, {}, [], False
    for turn in range(16):
        action = chance.choice(["run", "overwrite", "overwrite", "review", "text", "keyword", "keyword"])
        if action == "text":
            tag = chance.choice(["Description", "AltTextAccessibility", "Title"])
            text = chance.choice([None, f"Mine {turn}"]) if ours and tag in read(target)[0] else f"Mine {turn}"
            exiftool(target, f"-XMP:{tag}={text or ''}")
            theirs[tag] = text
        elif action == "keyword":
            word = chance.choice([*words, *listed(target)])
            if word not in listed(target):
                has_word[word] = True
            elif word in seen:
                has_word[word] = False
            else:
                continue  # it would leave no trace, as no run has seen it
            sign = "+" if has_word[word] else "-"
            exiftool(target, f"-Subject{sign}={word}", f"-HierarchicalSubject{sign}={word}")
        else:
            details = {"reviewed": True} if action == "review" else {"review": chance.random() < 0.5}
            keywords = chance.sample(words, 3)
            rows = write(["a.jpg"], f"ours {turn}", keywords, embed, action == "overwrite", **details)
            assert not any("error" in row for row in rows)
            target, ours = "a.jpg" if embed else "a.jpg.xmp", True
            (tags,), present = read(target), listed(target)
            seen = present if rows else [word for word in seen if word in present]
            assert {tag: tags.get(tag) for tag in theirs} == theirs
            assert {word: word in present for word in has_word} == has_word
            if action == "review" and not theirs:
                assert texts(target) == (f"ours {turn}",) * 2
            assert write(["a.jpg"], embed=embed) == []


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


def test_a_run_without_details_marks_doubtful_captions_too():
    output = Xmp(True, Run({}))
    output.tool = OUR_TOOL
    rows = [{"image": name, "caption": "ours", "trust": 0.5, "review": name == PHOTOS[0]} for name in PHOTOS[:2]]
    _mark_for_review(rows, [output], keep_details=False)
    output.write(rows)
    assert [listed(name) for name in PHOTOS[:2]] == [[MARK], []] and rows[0].keys() == {"image", "caption"}

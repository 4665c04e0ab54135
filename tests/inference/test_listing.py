"""Finding images, and reading the text files that name things. No model is needed."""

import errno
import os
import sys
from pathlib import Path

import pytest

from hf_caption import InputError
from hf_caption.files import atomically, cache_folder
from hf_caption.inference.inputs.listing import list_images, read_list
from hf_caption.inference.names import read_names

NAMES = ["a.png", "b [1]/c.JPG", "b [1]/deep/é.png"]
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs pipes and links")


@pytest.fixture(autouse=True)
def _photos(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level("INFO", "hf_caption")
    for name in [*NAMES, "notes.txt", "._a.png", "__MACOSX/a.png", ".hidden/a.png"]:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


@pytest.mark.parametrize("paths", [["."], ["**"], ["**/*"], ["*"], ["**/*.[pJ]*", "./a.png"], ["a.png", "*/**"]])
def test_folders_and_globs_give_each_image_once_and_no_litter(paths):
    assert list_images(paths) == NAMES


MANAGED = [
    "@eaDir",
    "#recycle",
    "$RECYCLE.BIN",
    "b [1]/@Recently-Snapshot",
    "My.photoslibrary",
    "b [1]/Previews.lrdata",
]


@pytest.mark.parametrize("paths", [["."], ["**"], ["**/*.*"], ["*"], ["a.png", "*/**"]])
def test_folders_that_other_programs_manage_are_skipped_and_counted_unless_named(paths, caplog):
    for folder in MANAGED:
        Path(folder, "0").mkdir(parents=True)
        Path(folder, "0", "x.jpg").touch()
    assert list_images(paths) == NAMES
    assert "Skipped 6 folders that a system or another program manages" in caplog.text
    for named in ("My.photoslibrary", "My.photoslibrary/**/*.jpg", "My.photoslibrary/0/x.jpg"):
        assert list_images([named]) == ["My.photoslibrary/0/x.jpg"]


def test_brackets_in_a_real_name_are_no_glob():
    assert list_images(["b [1]/*.JPG", "b [1]/*/../deep/*"]) == [NAMES[1], "b [1]/deep/../deep/é.png"]


@posix
@pytest.mark.parametrize("paths", [["."], ["**/*.*"], ["pipe.png", "self.png", "a.png", "b [1]/up/a.png", "b [1]/**"]])
def test_pipes_and_loops_are_skipped_and_counted(paths, caplog):
    os.mkfifo("pipe.png")
    os.symlink("self.png", "self.png")
    os.symlink("..", "b [1]/up")
    os.symlink(".", "b [1]/again")
    assert list_images(paths) == NAMES
    assert "Skipped 2 pipes" in caplog.text and "folders that were already searched" in caplog.text


@pytest.mark.parametrize("paths", [["."], ["**/*.*"], ["a.png", "*/*.JPG", "*/*/*.png"], [*NAMES[:2], "b [1]/deep"]])
def test_an_unreadable_folder_is_skipped_and_counted(paths, caplog, monkeypatch):
    def scandir(path, scan=os.scandir):
        if os.path.basename(path) == "deep":  # permissions would not stop root
            raise PermissionError(errno.EACCES, "Permission denied", os.fspath(path))
        return scan(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scandir)
        assert [name for name in list_images(paths) if os.path.exists(name)] == NAMES[:2]
    assert "Skipped 1 folders that cannot be read" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("form", ["{}\n", "{}\r\n\r\n", "{}\r", " {} \t\n", '"{}"\r\n'])
def test_lists_of_paths_and_of_names_as_people_save_them(form, encoding):
    Path("list.txt").write_bytes("".join(map(form.format, NAMES)).encode(encoding))
    assert read_list("list.txt") == read_names("list.txt") == NAMES


@pytest.mark.skipif(sys.platform != "linux", reason="needs names that are not Unicode")
def test_a_list_keeps_the_bytes_and_spaces_that_a_file_really_has():
    names = [" padded.png", os.fsdecode(b"\xe9.png")]
    for name in names:
        Path(name).touch()
    Path("list.txt").write_bytes(b"\n".join(map(os.fsencode, names)))
    assert read_list("list.txt") == names


def test_a_names_file_holds_one_name_a_line():
    Path("names.txt").write_text('# fruit\nBramley  apple,,\n"Washington, D.C."\nBramley apple\n')
    assert read_names("names.txt") == ["Bramley apple", "Washington, D.C."]
    for text, message in (("\n", "holds no names"), ("apple\npear, plum, fig\n", "Line 2 of names.txt")):
        Path("names.txt").write_text(text)
        with pytest.raises(InputError, match=message):
            read_names("names.txt")


def test_a_full_disk_names_the_file_and_keeps_the_old_one():
    with pytest.raises(OSError, match="No space left: 'notes.txt'"), atomically(Path("notes.txt")) as scratch:
        scratch.write_text("half")
        raise OSError(errno.ENOSPC, "No space left")
    assert Path("notes.txt").read_text() == "" and not list(Path().glob(".*partial"))


def test_a_cache_that_cannot_be_made_names_the_remedy(monkeypatch):
    monkeypatch.setenv("HF_CAPTION_CACHE", "notes.txt")
    with pytest.raises(OSError, match="notes.txt.*Set HF_CAPTION_CACHE"):
        cache_folder("onnx")

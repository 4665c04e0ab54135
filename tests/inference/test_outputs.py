"""Output files that are cut, edited, saved again, moved and shared, and the metadata of an image folder."""

import csv
import functools
import io
import json
import os
import random
import shutil
import sys
from pathlib import Path

import pytest
from helpers import make_model, needs, noise
from stand_in_captioner import StandInCaptioner

from hf_caption import Captioner, InputError
from hf_caption.inference import bulk
from hf_caption.inference.outputs.reading import read_rows

NAMES = ["=sum.png", "a 1.png", "deep/é.png", "deep/z.png"]


@pytest.fixture(autouse=True)
def _photos(tmp_path, monkeypatch):
    monkeypatch.setattr(bulk, "Captioner", StandInCaptioner)
    (tmp_path / "job" / "deep").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "job")
    for seed, name in enumerate(NAMES):
        noise(seed).save(name)


@pytest.fixture
def start():
    return bulk.caption


@pytest.fixture
def run(start):
    """The images that a run did."""
    return lambda *paths, **arguments: [row["image"] for row in start(*paths, **arguments)]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a line break in a name")
@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_an_output_is_taken_up_wherever_it_was_cut(name, run):
    noise(9).save(odd := 'b, "c"\n.png')
    images, output = ["absent.png", odd, *NAMES], Path(name)
    run(images, output=name)
    whole = output.read_bytes()
    inside_error = range(whole.index(b"Cannot") - 1, whole.index(b"\n", whole.index(b"Cannot")))
    for cut in [*range(24), *random.Random(0).sample(range(len(whole)), 25), whole.index("é".encode()) + 1, -1]:
        if name == "out.csv" and cut in inside_error:  # a shortened last cell leaves a whole row
            continue
        output.write_bytes(whole[:cut])
        run(images, output=name)
        assert output.read_bytes() == whole, cut


def test_csv_holds_no_formula(start):
    list(start(NAMES[0], output="out.csv", prefix="@"))
    (row,) = csv.DictReader(io.StringIO(Path("out.csv").read_text(encoding="utf-8")))
    assert row["image"] == "./=sum.png" and row["caption"].startswith("'@")


def table(text, change=lambda cells: cells, **form):
    csv.writer(saved := io.StringIO(), **form).writerows(map(change, csv.reader(io.StringIO(text))))
    return saved.getvalue()


EDITORS = {
    "byte order mark": lambda text: text.encode("utf-8-sig"),
    "line feeds": lambda text: text.replace("\r\n", "\n").encode(),
    "Windows line ends": lambda text: text.replace("\r\n", "\n").replace("\n", "\r\n").encode(),
    "old Mac line ends": lambda text: text.replace("\r\n", "\n").replace("\n", "\r").encode(),
    "accents apart": lambda text: text.replace("é", "e\u0301").encode(),
    "blank lines": lambda text: text.replace("\n", "\n\n").encode(),
    "no last line end": lambda text: text.rstrip().encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "Windows-1252": lambda text: text.encode("cp1252"),
}
SPREADSHEETS = {
    "semicolons": lambda text: ("sep=;\r\n" + table(text, delimiter=";")).encode(),
    "tabs": lambda text: table(text, delimiter="\t").encode("utf-16"),
    "all quoted": lambda text: table(text, quoting=csv.QUOTE_ALL).encode(),
    "other columns": lambda text: table(text, lambda cells: ["seen", *cells[::-1]]).encode(),
    "title and capitals": lambda text: ("Photos,,\r\n,,\r\n" + text.replace("image,caption", "Image,CAPTION")).encode(),
}


@pytest.mark.parametrize(
    ("name", "program"), [*(("out.jsonl", each) for each in EDITORS), *(("out.csv", e) for e in EDITORS | SPREADSHEETS)]
)
def test_an_output_that_was_saved_again_goes_on_in_its_new_form(name, program, run):
    run(NAMES[:3], output=name)
    saved = (EDITORS | SPREADSHEETS)[program](Path(name).read_bytes().decode())
    Path(name).write_bytes(saved)
    assert run(NAMES, output=name) == NAMES[3:]
    assert Path(name).read_bytes().startswith(saved)
    assert run(NAMES, output=name) == []


@pytest.mark.parametrize("edit", ['a 1.png,"big dog,', "a 1.png,red, green,", "a 1.png;big dog;"])
@pytest.mark.parametrize("last_line", ["deep/z.png,a cat,", 'deep/z.png,a screen of 27",'])
def test_a_spoilt_row_is_refused_by_its_line(edit, last_line, run):
    Path("out.csv").write_text(text := f"image,caption,error\nx.png,a bus,\n{edit}\n{last_line}")
    with pytest.raises(InputError, match="out.csv, line 3: "):
        run(NAMES, output="out.csv")
    assert Path("out.csv").read_text() == text


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_after_any_edit_no_byte_is_lost(name, run):
    run(NAMES[:3], output=name)
    whole, chance, outcomes = Path(name).read_bytes(), random.Random(0), set()
    aside = Path(f".{name}.run/cut-rows.txt")
    for first in [b"image,caption,error\rmy words", *[None] * 200]:
        edited = first or whole
        for _ in range(0 if first else chance.randint(1, 3)):
            at = chance.randrange(len(edited) + 1)
            typed = chance.choice([b"", b'"', b",", b"\n", b"\r\n", b"my words", b"{", b"\\", "ü".encode(), b"\0"])
            edited = edited[:at] + typed + edited[at + chance.choice([0, 0, 1, 9, 999]) :]
        Path(name).write_bytes(edited)
        aside.unlink(missing_ok=True)
        try:
            run(NAMES, output=name)
        except InputError as error:
            assert "line" in str(error) and Path(name).read_bytes() == edited
            outcomes.add("refused")
            continue
        moved = aside.read_bytes()[:-1] if aside.exists() else b""
        assert edited.endswith(moved) and b"\n" not in moved
        assert Path(name).read_bytes().startswith(edited.removesuffix(moved))
        assert all(image in NAMES for image in run(NAMES, output=name)), "what was written can be read again"
        outcomes.add("set aside" if moved else "resumed")
    assert outcomes == {"refused", "set aside", "resumed"}


def test_the_first_releases_details_go_on_in_their_own_columns(run, caplog):
    Path("out.csv").write_bytes(old := b"image,caption,error,confidence,boxes\r\n./=sum.png,a bus,,0.5,NP:2\r\n")
    assert run(NAMES[:2], output="out.csv", details=True) == NAMES[1:2]
    (cells,) = csv.reader([Path("out.csv").read_bytes().removeprefix(old).decode()])
    assert len(cells) == 5 and ":" in cells[4]
    assert "no columns for trust" in caplog.text and "settings that began out.csv are unknown" in caplog.text


@pytest.mark.parametrize("inputs", [{"paths": ["deep", "dep"]}, {"paths": "*.jpeg"}, {"paths": "out.jsonl"}])
def test_a_mistyped_input_replaces_nothing(inputs, run):
    run(".", output="out.jsonl")
    before = Path("out.jsonl").read_bytes()
    with pytest.raises(InputError, match="out.jsonl was not replaced"):
        run(output="out.jsonl", overwrite=True, **inputs)
    assert Path("out.jsonl").read_bytes() == before


def test_other_settings_or_weights_are_never_mixed_in(run, model_folder, processor, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(bulk, "Captioner", functools.cache(Captioner))
    run = functools.partial(run, model=model_folder, backend="torch")
    make_model("boficap").save_pretrained(tmp_path / "other")
    processor.save_pretrained(tmp_path / "other")
    run(NAMES[:2], output="out.csv", length=4)
    for other, cause in (({"length": 5}, "length=4, not 5"), ({"length": 4, "model": tmp_path / "other"}, "model")):
        with pytest.raises(InputError, match=f"was written with .*{cause}"):
            run(NAMES, output="out.csv", **other)
    assert run(NAMES, output="out.csv", length=4, batch_size=1, dtype="fp32") == NAMES[2:]
    assert "dtype=None, not 'fp32'" in caplog.text
    Path("out.csv").unlink()
    assert run(NAMES[:1], output="out.csv") + run(NAMES[:1], output="out.csv", mode="sa", overwrite=True)
    assert run(NAMES, output="out.csv", mode="sa") == NAMES[1:]


@pytest.mark.parametrize("has_record", [True, False])
def test_a_run_goes_on_from_another_working_folder(has_record, run, tmp_path, monkeypatch):
    run(NAMES[:3], output="out.jsonl")
    if not has_record:
        shutil.rmtree(".out.jsonl.run")
    monkeypatch.chdir(tmp_path)
    assert run("job", output="job/out.jsonl") == ["job/deep/z.png"]
    noise(0).save("a 1.png")
    assert run("a 1.png", output="job/out.jsonl") == ["a 1.png"], "it is another image of the same name"
    monkeypatch.chdir("job/deep")
    assert run("..", output="../out.jsonl") == []


def test_a_run_goes_on_after_its_folder_was_moved(run, tmp_path, monkeypatch):
    run(NAMES[:3], output="out.jsonl")
    monkeypatch.chdir(shutil.copytree(".", tmp_path / "elsewhere"))
    assert run(".", output="out.jsonl") == NAMES[3:]


@pytest.mark.parametrize("second", [{"HF_CAPTION_CACHE": "other"}, {"RANK": "1", "WORLD_SIZE": "2"}])
def test_a_second_run_is_kept_out(second, start, run, monkeypatch):
    next(first := start(".", output="out.jsonl", batch_size=1))
    for name, value in second.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match="Another run"):
        run(".", output="deep/../out.jsonl")
    first.close()
    assert run(".", output="out.jsonl")


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on a file's size")
def test_a_full_disk_names_the_output_and_leaves_whole_rows(run):
    import resource

    run(NAMES[:1], output="out.jsonl")
    before, limits = Path("out.jsonl").read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    with Path("out.jsonl").open("ab") as file:  # so that the limit is above any other file of this process
        file.write(padding := b" " * 2**22 + b"\n")
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before + padding) + 20, limits[1]))
    try:
        with pytest.raises(OSError, match="out.jsonl"):
            run(NAMES, output="out.jsonl")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert Path("out.jsonl").read_bytes() == before + padding
    assert run(NAMES, output="out.jsonl") == NAMES[1:]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on a file's size")
@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_overwrite_on_a_disk_that_fills_leaves_the_old_file_and_goes_on_later(name, run):
    import resource

    run(NAMES, output=name)
    before, limits = Path(name).read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    again = functools.partial(run, NAMES, output=name, overwrite=True, batch_size=1, prefix="x" * 2**21)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5 * 2**20, limits[1]))
    try:
        with pytest.raises(OSError, match=f"'{name}'"):
            again()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert Path(name).read_bytes() == before and run(NAMES, output=name) == []
    assert again() == NAMES[2:]
    assert Path(name).read_bytes().count(b"x" * 2**21) == 4


def stored(name):
    return {os.path.relpath(row.pop("image")): row for row in read_rows(name)}


def edit(name, old, new):
    content = Path(name).read_bytes()
    assert old.encode() in content
    Path(name).write_bytes(content.replace(old.encode(), new.encode(), 1))


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_rows_are_read_as_they_were_yielded_from_any_folder(name, start, tmp_path, monkeypatch):
    options = {"output": name, "details": True, "keywords": 2, "prefix": "=", "sentence": True}
    rows = [*start(NAMES[:2], **options), *start(NAMES, **options)]
    assert all(" ".join(each["text"] for each in row["phrases"]) == row["caption"] for row in rows)
    expected = [row | {"image": os.path.realpath(row["image"])} for row in rows]
    monkeypatch.chdir(tmp_path)
    assert list(read_rows(f"job/{name}")) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="needs a name that is not Unicode")
def test_a_name_that_is_not_unicode_is_read_back(run):
    noise(0).save(name := os.fsdecode(b"caf\xe9.png"))
    run([name, *NAMES], output="out.csv")
    assert list(stored("out.csv")) == [name, *NAMES]


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_another_model_goes_on_with_mix_and_no_row_is_lost(name, run):
    run(NAMES[:2], output=name, model="old")
    before = stored(name)
    with pytest.raises(InputError, match="another model.*Pass --mix"):
        run(NAMES, output=name, model="new", details=True)
    assert run(NAMES[:3], output=name, model="new", details=True, mix=True) == NAMES[2:3]
    assert run(NAMES, output=name, model="new", details=True, detail="normal") == NAMES[3:]
    after = stored(name)
    assert {image: after[image] for image in before} == before and after[NAMES[3]]["phrases"]


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_rows_that_failed_for_an_absent_drive_are_tried_again(name, run):
    Path("broken.png").touch()
    images = [*NAMES, "broken.png", "deep"]
    os.rename("deep", "../unplugged")
    run(images, output=name)
    before = Path(name).read_bytes()
    assert run(images, output=name) == images[2:] and Path(name).read_bytes() == before
    os.rename("../unplugged", "deep")
    assert run(images, output=name) == ["broken.png", *NAMES[2:]]
    rows = [(os.path.relpath(row["image"]), "caption" in row) for row in read_rows(name)]
    assert sorted(rows) == sorted([("broken.png", False), *((image, True) for image in NAMES)])


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_a_row_says_that_its_other_output_failed_until_that_is_mended(name, run):
    noise(9).save("deep/z.webp")
    Path("a 1.txt").mkdir()
    assert len(run(".", output=name, sidecars=True, overwrite=True)) == 5
    failed = {image: row for image, row in stored(name).items() if "error" in row}
    assert list(failed) == ["a 1.png", "deep/z.webp"] and all(row["caption"] for row in failed.values())
    Path("a 1.txt").rmdir()
    run(".", output=name, sidecars=True)
    assert [image for image, row in stored(name).items() if "error" in row] == ["deep/z.webp"]
    assert len(list(read_rows(name))) == 5 and Path("a 1.txt").is_file()


@pytest.mark.parametrize("overwrite", [False, True])
def test_what_a_user_saves_during_a_run_is_kept(overwrite, start, run):
    if overwrite:
        run(".", sidecars=True, imagefolder=True, output="out.csv")
    next(job := start(".", sidecars=True, imagefolder=True, output="out.csv", overwrite=overwrite, batch_size=1))
    Path("deep/z.txt").write_text("my own words")
    for name, line in [
        ("metadata.jsonl", '{"file_name": "deep/z.png", "text": "mine"}'),
        ("out.csv", "deep/z.png,mine,"),
    ]:
        lines = [each for each in Path(name).read_text(encoding="utf-8").splitlines() if "z.png" not in each]
        Path(name).write_text("\n".join([*lines, line, ""]), encoding="utf-8")
    Path("out.csv").write_bytes(SPREADSHEETS["tabs"](Path("out.csv").read_text(encoding="utf-8")))
    list(job)
    assert Path("deep/z.txt").read_text() == "my own words"
    rows = [json.loads(line) for line in Path("metadata.jsonl").read_bytes().splitlines()]
    assert len(rows) == 4 and {"file_name": "deep/z.png", "text": "mine"} in rows
    assert len(list(read_rows("out.csv"))) == 4 and stored("out.csv")["deep/z.png"]["caption"] == "mine"


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_a_correction_in_an_editor_is_the_users_and_outlives_overwrite(name, run):
    run(NAMES, output=name, keywords=2)
    edit(name, stored(name)[NAMES[0]]["caption"], "Rex")
    assert [image for image, row in stored(name).items() if row.get("reviewed")] == NAMES[:1]
    for images in (NAMES, NAMES[1:]):
        run(images, output=name, overwrite=True, sidecars=True, prefix="new ")
        rows = stored(name)
        assert [rows[image]["caption"][:3] for image in NAMES] == ["Rex", "new", "new", "new"]
        assert rows[NAMES[0]].items() >= {"reviewed": True, "review": False}.items()
    run(NAMES, sidecars=True, overwrite=True)
    assert Path("=sum.txt").read_text() == "Rex\n"


@pytest.mark.parametrize("program", EDITORS | SPREADSHEETS)
def test_saving_again_is_no_correction(program, run):
    run(NAMES, output="out.csv", details=True, keywords=2, prefix="-")
    Path("out.csv").write_bytes((EDITORS | SPREADSHEETS)[program](Path("out.csv").read_bytes().decode()))
    assert {image: row.get("reviewed") for image, row in stored("out.csv").items()} == dict.fromkeys(NAMES)


def test_overwrite_keeps_a_copy_of_a_file_that_it_cannot_read_and_spares_one_with_reviewed_rows(run):
    Path("out.jsonl").write_text("junk\n")
    run(NAMES, output="out.jsonl", overwrite=True)
    assert len(stored("out.jsonl")) == 4 and Path(".out.jsonl.run/replaced.jsonl").read_text() == "junk\n"
    Path("out.jsonl").write_text('junk\n{"image": "a 1.png", "caption": "Rex", "reviewed": true}\n')
    with pytest.raises(InputError, match="line 1"):
        run(NAMES, output="out.jsonl", overwrite=True)


def load_folder(tmp_path, **where):
    needs("datasets")
    from datasets import Image, load_dataset

    splits = load_dataset("imagefolder", **where or {"data_dir": "."}, cache_dir=str(tmp_path / "cache"))
    rows = [row for split in splits.values() for row in split.cast_column("image", Image(decode=False))]
    return {os.path.relpath(row.pop("image")["path"]): row for row in rows}, len(rows)


def test_datasets_loads_an_image_folder_and_the_users_metadata_is_kept(start, tmp_path):
    own = '{"text":"mine",  "file_name":"./a 1.png", "price": 3}\n'
    Path("metadata.jsonl").write_text(own + '{"file_name": "deep/z.png", "price": 4}')
    Path("broken.png").touch()
    captions = {row["image"]: row.get("caption") for row in start(".", imagefolder=True)}
    expected = {name: {"text": captions.get(name, "mine"), "price": None} for name in NAMES}
    expected["a 1.png"]["price"], expected["deep/z.png"]["price"] = 3, 4
    assert load_folder(tmp_path) == (expected, 4)
    assert Path("metadata.jsonl").read_text(encoding="utf-8").startswith(own)
    assert [row["image"] for row in start(".", imagefolder=True)] == ["broken.png"]
    list(start(".", imagefolder=True, overwrite=True, prefix="new "))
    rows = [json.loads(line) for line in Path("metadata.jsonl").read_bytes().splitlines()]
    assert [(row["text"][:4], row.get("price")) for row in rows] == [("new ", n) for n in (3, 4, None, None)]


def test_splits_get_metadata_of_their_own(run, tmp_path, caplog):
    os.renames("deep", "train/deep")
    run(".", imagefolder=True)
    assert "pass data_files='**'" in caplog.text
    assert load_folder(tmp_path, data_files="**")[1] == 4
    for name in NAMES[:2]:
        os.renames(name, f"test/{name}")
    assert len(run(".", imagefolder=True)) == 2
    rows, count = load_folder(tmp_path)
    assert count == 4 and all(row["text"] for row in rows.values())
    Path("train/metadata.csv").touch()
    with pytest.raises(InputError, match="metadata.csv"):
        run(".", imagefolder=True)


def test_a_folder_a_class_keeps_its_labels_as_images_come_and_go(run, tmp_path):
    os.renames("deep", "outdoor")
    for name in NAMES[:2]:
        os.renames(name, f"indoor/{name}")
    run(".", imagefolder=True)
    edit("metadata.jsonl", '"outdoor/z.png", "text": "', '"outdoor/z.png", "text": "my ')
    os.rename("outdoor/z.png", "../z.png")
    noise(9).save("indoor/new.png")
    run(".", imagefolder=True)
    rows, count = load_folder(tmp_path)
    assert count == 4 and all(row["text"] and row["label"] == Path(name).parent.name for name, row in rows.items())
    assert "outdoor/z.png" not in rows
    os.rename("../z.png", "outdoor/z.png")
    assert run(".", imagefolder=True) == [] and '"text": "my ' in Path("metadata.jsonl").read_text(encoding="utf-8")


def test_splits_with_different_fields_load_together(run, tmp_path):
    os.renames("deep", "train")
    for name in NAMES[:2]:
        os.renames(name, f"test/{name}")
    own = {"text": "mine", "price": 3, "tags": ["old"], "day": "2020-02-03", "place": {"x": 0.5}, "empty": None}
    lines = [json.dumps({"file_name": name} | own) + "\n" for name in ("é.png", "z.png")]
    Path("train/metadata.jsonl").write_text("".join(lines))
    run(".", imagefolder=True, details=True, keywords=1)
    rows, count = load_folder(tmp_path)
    assert count == 4 and rows["train/z.png"]["price"] == 3 and rows["test/a 1.png"]["phrases"]
    assert rows["train/z.png"]["trust"] is None and rows["test/a 1.png"]["price"] is None

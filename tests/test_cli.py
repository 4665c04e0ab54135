"""The commands `caption` and `evaluate`."""

import csv
import functools
import io
import json
import os
import shutil
import sys

import pytest
from helpers import cli, noise
from open_folder import OWN_NAMES, save_open_model

from hf_caption.cli import main


@pytest.fixture
def photos(tmp_path):
    folder = tmp_path / "photos"
    (folder / "deep" / "__MACOSX").mkdir(parents=True)
    for index, name in enumerate(["a.JPG", "café, 'b'.jpg", "deep/c.webp", "deep/._c.jpg", "deep/__MACOSX/c.jpg"]):
        noise(index).save(folder / name, "PNG")
    (folder / "notes.txt").write_text("not an image")
    return folder


@pytest.fixture
def caption(capsys, model_folder):
    return functools.partial(cli, capsys, "caption", "--model", model_folder, "--backend", "torch")


def rows(text):
    return [json.loads(line) for line in text.splitlines()]


def test_folders_are_searched_and_a_bad_image_stops_nothing(caption, photos):
    status, clean, err = caption(photos)
    assert status == 0 and "Skipped 1 files" in err
    assert [row["image"] for row in rows(clean)] == [
        str(photos / name) for name in ("a.JPG", "café, 'b'.jpg", "deep/c.webp")
    ]
    assert all(row.keys() == {"image", "caption"} for row in rows(clean))
    (photos / "b.jpg").write_bytes(b"broken")
    status, out, err = caption(photos, photos / "absent.jpg", "--batch-size", 2)
    assert status == 1 and "absent.jpg: No such file" in err
    assert [row for row in rows(out) if "caption" in row] == rows(clean)
    assert [row["image"] for row in rows(out) if "error" in row] == [str(photos / "b.jpg"), str(photos / "absent.jpg")]


def test_steering(caption, photos):
    (row,) = rows(caption(photos / "a.JPG", "--mode", "sa", "--boxes", 'NP:"a red bus" VP:2', "--details")[1])
    assert row["caption"].startswith("a red bus ") and row["boxes"] == "NP:3 VP:2" and 0 < row["confidence"] <= 1
    (row,) = rows(caption(photos / "a.JPG", "--length", 6, "--num-captions", 3)[1])
    texts = {each["caption"] for each in (row, *row["alternatives"])}
    assert [len(text.split()) for text in texts] == [6, 6, 6]


def test_names_keywords_and_details(caption, photos, tmp_path):
    (tmp_path / "names.txt").write_bytes("\r\n".join(OWN_NAMES).encode("utf-16"))
    flags = (photos / "a.JPG", "--model", save_open_model(tmp_path), "--keywords", 2, "--details")
    (row,) = rows(caption(*flags)[1])
    assert 1 <= len(row["keywords"]) <= 2 and (row["review"], row["kind"]) == (True, "photo")
    assert " ".join(phrase["text"] for phrase in row["phrases"]) == row["caption"]
    assert caption(*flags, "--output", tmp_path / "out.csv")[0] == 0
    (cells,) = csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text(encoding="utf-8")))
    assert (json.loads(cells["keywords"]), float(cells["trust"])) == (row["keywords"], row["trust"])
    assert rows(caption(*flags, "--names", tmp_path / "names.txt")[1])[0]["keywords"][0] in OWN_NAMES
    assert "other names" in caption(*flags, "--names", tmp_path / "names.txt", "--output", tmp_path / "out.csv")[2]


def test_an_output_file_is_taken_up_where_it_was_cut(caption, photos, tmp_path):
    output = tmp_path / "out" / "captions.jsonl"
    assert caption(photos, "--output", output)[:2] == (0, "")
    whole = output.read_bytes()
    for cut in (len(whole), len(whole) - 1, len(whole) - 9, whole.index(b"\n") + 3, 0):
        output.write_bytes(whole[:cut])
        assert caption(photos, "--output", output)[0] == 0
        assert output.read_bytes() == whole
    caption(photos, "--output", output, "--boxes", "NP:1", "--overwrite")
    assert [len(row["caption"].split()) for row in rows(output.read_text())] == [1, 1, 1]


def test_the_users_file_is_not_overwritten(caption, photos, tmp_path):
    (tmp_path / "mine.jsonl").write_text('{"my": "data"}')
    status, _, err = caption(photos, "--output", tmp_path / "mine.jsonl")
    assert status == 1 and "--overwrite" in err
    assert (tmp_path / "mine.jsonl").read_text() == '{"my": "data"}'


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--mode", "fast"], "Unknown mode 'fast'"),
        (["--boxes", "NP3"], "Cannot read boxes"),
        (["--boxes", "NP:99"], "at most 10 fit"),
        (["--batch-size", "0"], "batch_size must be"),
        (["--num-beams", "3"], "cannot honour num_beams"),
        (["--model", "nonesuch"], "nonesuch is not a model"),
        (["--device", "abacus"], "Cannot use the device"),
        (["--output", "x.xls"], "must end in .jsonl or .csv"),
        (["--xmp", "inside"], "sidecar or embed"),
        (["--imagefolder"], "takes one folder"),
        (["--keywords", "3"], "keywords"),
        (["--names", "absent.txt"], "absent.txt"),
        (["--num-captions", "1000000"], "1,000"),
    ],
)
def test_a_mistake_gets_one_line(flags, message, caption, photos):
    status, out, err = caption(photos / "a.JPG", *flags)
    assert (status, out) == (1, "")
    assert message in err and err.count("\n") == 1


@pytest.mark.parametrize("encoding", ["cp1252", "ascii", "utf-8"])
def test_any_console_gets_valid_json(encoding, model_folder, tmp_path, monkeypatch):
    names = ["é.png", "犬.png", *(["\udce9.png"] if sys.platform == "linux" else [])]
    monkeypatch.chdir(tmp_path)
    for name in names:
        noise(0).save(name)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding))
    assert main(["caption", *names, "--model", str(model_folder), "--backend", "torch"]) == 0
    assert [row["image"] for row in rows(sys.stdout.buffer.getvalue().decode("utf-8"))] == names


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_standard_output_is_one_line(caption, photos, monkeypatch):
    with open("/dev/full", "w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        status, _, err = caption(photos / "a.JPG")
    assert status == 1 and "No space left on device: 'standard output'" in err and err.count("\n") == 1


def test_evaluate_writes_predictions_that_score_the_same_and_a_safe_report(capsys, model_folder, shapes, tmp_path):
    data = shutil.copytree(shapes, tmp_path / "data")
    with (data / "captions.csv").open("a") as file:
        file.write("47.png,<script>alert(1)</script> a dog,test\n")
    outputs = ("--output", tmp_path / "p.json", "--report", tmp_path / "r.html")
    status, out, _ = cli(capsys, "evaluate", "--model", model_folder, "--data", data, "--no-meteor", "--json", *outputs)
    scores = json.loads(out)
    assert status == 0 and scores["images"] == 7 and scores["meteor"] is None
    score = ("score", "--predictions", tmp_path / "p.json", "--references", data, "--no-meteor")
    assert json.loads(cli(capsys, *score, "--json")[1]) == scores
    assert f"{scores['rouge_l']:.2f}  [" in cli(capsys, *score, "--intervals", "--compare", tmp_path / "p.json")[1]
    page = (tmp_path / "r.html").read_text()
    assert page.count("<img") == 7 and "&lt;script&gt;" in page and "<script" not in page and 'title="' in page
    status, _, err = cli(capsys, "evaluate", "--model", model_folder, "--data", data, "--split", "other")
    assert status == 1 and "It has: train, validation, test" in err

"""The commands `caption`, `evaluate` and `bench`."""

import functools
import json
import shutil

import pytest
from helpers import SIZES, cli, noise

from hf_caption.evaluation import latency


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
    return functools.partial(cli, capsys, "caption", "--model", model_folder)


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
    ],
)
def test_a_mistake_gets_one_line(flags, message, caption, photos):
    status, out, err = caption(photos / "a.JPG", *flags)
    assert (status, out) == (1, "")
    assert message in err and err.count("\n") == 1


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


def test_bench_makes_every_decoder_do_the_stated_work(capsys, monkeypatch):
    monkeypatch.setattr(latency, "_models", functools.partial(latency._models, vocab_size=20, **SIZES))
    runs = latency._runs(latency._models("cpu"), 2)
    for name, bounding_steps, passes in (
        ("boficap na", 6, 1),
        ("boficap sa", 6, 5),
        *((n, 0, 11) for n in latency.BASELINES),
    ):
        model, calls = runs[name].func.__self__, []
        parts = {"decoder": model.decoder, "keys": model.decoder.layers[0].cross_kv}
        parts |= {"bounding": model.bounding.decoder} if bounding_steps else {}
        for part, module in parts.items():
            module.register_forward_hook(lambda *_, part=part, calls=calls: calls.append(part))
        with latency.torch.inference_mode():
            output = runs[name]()
        assert (calls.count("bounding"), calls.count("decoder")) == (bounding_steps, passes)
        assert calls.count("keys") == (11 if "no cache" in name else 1)
        assert output.boxes == (["NP:3 VP:2 NP:2 CP:1 NP:3"] * 2 if bounding_steps else None)
    decoders = json.loads(cli(capsys, "bench", "--repeats", 1, "--json")[1])["decoders"]
    speedup = decoders["transformer greedy"]["ms"] / decoders["boficap na"]["ms"]
    assert decoders["boficap na"]["speedup"]["transformer greedy"] == pytest.approx(speedup)
    table = cli(capsys, "bench", "--repeats", 1)[1]
    assert "boficap sa" in table and table.count("viscon-att") == table.count("lstm") == 2

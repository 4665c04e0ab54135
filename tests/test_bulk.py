"""Captioning many files: inputs, outputs, back ends and processes."""

import csv
import io
import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from helpers import cli, make_babbler, make_model, needs, noise
from transformers import ResNetConfig

from hf_caption.evaluation import bench, peers, throughput
from hf_caption.inference import caption, use_onnx
from hf_caption.models.images import open_image

NAMES = ["=sum.png", "a[1].png", 'b, "c"\n.png', "deep/é.png"]


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "deep").mkdir()
    for seed, name in enumerate(NAMES):
        noise(seed).save(name)
    return tmp_path


@pytest.fixture
def run(model_folder):
    return lambda *paths, **arguments: list(caption(*paths, model=model_folder, **arguments))


def test_globs_and_lists(here, run):
    assert [row["image"] for row in run(["**/*.png", "./a[1].png"])] == NAMES
    assert run("a[1].png")[0].keys() == {"image", "caption"}
    assert "No such file" in run("*.jpg")[0]["error"]
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        (here / "list.txt").write_bytes("deep/é.png\r\n\r\n=sum.png\r\n".encode(encoding))
        assert run(file_list="list.txt") == run([NAMES[3], NAMES[0]])


def test_csv_holds_no_formula_and_is_taken_up_wherever_it_was_cut(here, run):
    rows, output = run([*NAMES, "absent.png"], output="out.csv"), here / "out.csv"
    whole = output.read_bytes()
    table = list(csv.DictReader(io.StringIO(whole.decode(), newline="")))
    assert [row["image"] for row in table] == ["./=sum.png", *NAMES[1:], "absent.png"]
    assert [row["caption"] for row in table] == [row.get("caption", "") for row in rows]
    for cut in (0, 5, 21, 30, whole.index(b'"\n') + 2, len(whole) - 1, len(whole)):
        output.write_bytes(whole[:cut])
        assert sum("error" in row for row in run([*NAMES, "absent.png"], output="out.csv")) == 1
        assert output.read_bytes() == whole
    output.write_text("my,own\n1,2")
    with pytest.raises(ValueError, match="--overwrite"):
        run(NAMES, output="out.csv")
    assert output.read_text() == "my,own\n1,2"


def test_sidecars_leave_the_users_own_alone(here, run):
    (here / "=sum.txt").write_text("mine")
    noise(9).save("deep/é.webp")
    rows = run(".", sidecars=True)
    assert [row["image"] for row in rows if "error" in row] == ["deep/é.webp"]
    assert (here / "deep/é.txt").read_text(encoding="utf-8") == run(NAMES[3])[0]["caption"] + "\n"
    assert (here / "=sum.txt").read_text() == "mine"
    run(".", sidecars=True, overwrite=True)
    assert (here / "=sum.txt").read_text(encoding="utf-8") == run(NAMES[0])[0]["caption"] + "\n"


def test_a_second_run_is_kept_out_of_an_output(here, model_folder, run):
    next(first := caption(".", model=model_folder, output="out.jsonl"))
    with pytest.raises(ValueError, match="Another run"):
        run(".", output="out.jsonl")
    first.close()


@pytest.mark.skipif(sys.platform != "linux", reason="uses SIGKILL")
def test_killed_and_run_again_with_one_process_or_two_each_file_has_one_row(model_folder, tmp_path):
    noise(0).save(tmp_path / "0.png")
    for index in range(1, 900):
        os.link(tmp_path / "0.png", tmp_path / f"{index}.png")
    output = tmp_path / "out.jsonl"
    command = [
        "-m",
        "hf_caption",
        "caption",
        tmp_path,
        "--model",
        model_folder,
        "--output",
        output,
        "--batch-size",
        "1",
    ]

    def rows():
        return output.read_bytes().count(b"\n") if output.exists() else 0

    for world in (1, 2):
        places = [os.environ | {"RANK": str(rank), "WORLD_SIZE": str(world)} for rank in range(world)]
        workers, before = [subprocess.Popen([sys.executable, *command], env=each) for each in places], rows()
        while rows() < before + 40 and workers[0].poll() is None:
            time.sleep(0.005)
        for worker in workers:
            worker.kill()
        assert [worker.wait() for worker in workers] == [-signal.SIGKILL] * world
    with output.open("ab") as file:
        file.write(b'{"image": "/cut')
    from test_processes import launch

    launch(*command)
    assert sorted(json.loads(line)["image"] for line in output.open()) == sorted(map(str, tmp_path.glob("*.png")))


def test_a_large_jpeg_is_decoded_small_to_nearly_the_same_pixels(processor, tmp_path):
    noise(0, (1200, 900)).save(path := tmp_path / "large.jpg")
    assert open_image(path, for_size=32).size == (150, 113)
    assert np.abs(processor.pixels(path) - processor.pixels(open_image(path))).mean() < 0.01


@pytest.mark.parametrize(
    "vision", [{}, {"vision_config": ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[1])}]
)
def test_onnx_gives_nearly_the_same_features_whatever_the_batch(vision, processor, monkeypatch):
    needs("onnxruntime")
    model, pixels = make_model("boficap", **vision), torch.randn(5, 3, 32, 32)
    exact, name = model.get_image_features(pixels), model.backbone.fingerprint()
    use_onnx(model, processor)
    found = model.get_image_features(pixels)
    assert torch.cosine_similarity(found, exact, dim=2).min() > 0.99
    assert torch.equal(found[3:4], model.get_image_features(pixels[3:4]))
    assert model.backbone.fingerprint() != name, "its features need a cache of their own"
    monkeypatch.setattr("hf_caption.inference.export.export", None)  # it is made once
    use_onnx(model, processor)


def test_the_command_takes_a_back_end(here, capsys, model_folder):
    needs("onnxruntime")
    command = ("caption", "deep", "--model", model_folder)
    assert cli(capsys, *command, "--backend", "onnx")[:2] == cli(capsys, *command)[:2]
    assert "must be one of torch, onnx" in cli(capsys, *command, "--backend", "tvm")[2]


def test_fixed_shapes_give_the_same_captions_as_one_graph_with_no_look_at_the_values():
    model, features = make_babbler("boficap"), torch.randn(7, 5, 16)
    plain, fixed = model.generate(image_features=features), model.generate(image_features=features, fixed_shapes=True)
    assert torch.equal(fixed, torch.nn.functional.pad(plain, (0, 10 - plain.shape[1])))
    compiled = torch.compile(model.generate, fullgraph=True, backend="eager")
    assert torch.equal(compiled(image_features=features, fixed_shapes=True), fixed)
    assert model.to("meta").generate(image_features=features.to("meta"), fixed_shapes=True).shape == (7, 10)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_on_a_gpu_a_cuda_graph_replays_and_files_are_captioned(here, run):
    model, features, graph = make_babbler("boficap").cuda(), torch.randn(7, 5, 16).cuda(), torch.cuda.CUDAGraph()
    model.generate(image_features=features, fixed_shapes=True)
    with torch.cuda.graph(graph):
        ids = model.generate(image_features=features, fixed_shapes=True)
    features.normal_()
    graph.replay()
    assert torch.equal(ids, model.generate(image_features=features, fixed_shapes=True))
    assert run(".", dtype="fp32") == run(".", device="cpu")
    assert all("caption" in row for row in run("."))


def test_file_to_text_is_timed_in_its_parts(here, model_folder, monkeypatch):
    from concurrent.futures import ThreadPoolExecutor

    import transformers
    from helpers import VISION

    class InProcess(ThreadPoolExecutor):
        def submit(self, work, *arguments):
            if work is throughput._load:
                self.loading = arguments
            throughput._load(*self.loading)
            return super().submit(work, *arguments)

    text = VISION | {"vocab_size": 30, "bos_token_id": 1, "sep_token_id": 2}
    blip = transformers.BlipForConditionalGeneration(transformers.BlipConfig(text_config=text, vision_config=VISION))
    monkeypatch.setitem(peers.PEERS, "BLIP-base", lambda: (blip, transformers.BlipImageProcessorPil(size=32)))
    monkeypatch.delitem(peers.PEERS, "ViT-GPT2")
    monkeypatch.setattr(throughput, "ProcessPoolExecutor", lambda *_: InProcess(1))
    for rows in bench(photos=".", models=[str(model_folder)], repeats=1, device="cpu")["file_to_text"].values():
        ours = rows[f"{model_folder}, torch"]
        assert ours["speedup"] == rows["BLIP-base"]["ms"] / ours["ms"]
        assert all(0 < row["backbone_ms"] < row["backbone_ms"] + row["decoder_ms"] < row["ms"] for row in rows.values())

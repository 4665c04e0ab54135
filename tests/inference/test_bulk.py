"""Captioning many files: images, shards, sidecars and processes."""

import io
import json
import os
import signal
import subprocess
import sys
import tarfile
import time

import numpy as np
import pytest
import torch
from helpers import make_babbler, noise

from hf_caption import InputError
from hf_caption.core.pictures.images import open_image
from hf_caption.inference import caption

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
    return lambda *paths, **arguments: list(caption(*paths, model=model_folder, backend="torch", **arguments))


def test_a_missing_file_and_a_glob_with_no_match_get_an_error_row(here, run):
    rows = run(["a[1].png", "*.jpg", "absent.png"])
    assert rows[0].keys() == {"image", "caption"}
    assert ["No such file" in row["error"] for row in rows[1:]] == [True, True]


def test_sidecars_leave_the_users_own_alone(here, run):
    (here / "=sum.txt").write_text("mine")
    noise(9).save("deep/é.webp")
    rows = run(".", sidecars=True)
    assert [row["image"] for row in rows if "error" in row] == ["deep/é.webp"]
    assert (here / "deep/é.txt").read_text(encoding="utf-8") == run(NAMES[3])[0]["caption"] + "\n"
    assert (here / "=sum.txt").read_text() == "mine"
    run(".", sidecars=True, overwrite=True)
    assert (here / "=sum.txt").read_text(encoding="utf-8") == run(NAMES[0])[0]["caption"] + "\n"


def test_long_names_get_their_sidecars_and_outputs(here, run):
    noise(0).save(name := "n" * 251 + ".png")
    (row,) = run(name, sidecars=True, output="o" * 249 + ".jsonl")
    assert (here / ("n" * 251 + ".txt")).read_text(encoding="utf-8") == row["caption"] + "\n"
    assert run(name, output="o" * 249 + ".jsonl") == []


def test_several_outputs_each_get_what_they_lack(here, run):
    run(NAMES[:2], output="out.jsonl")
    run(NAMES[1:3], sidecars=True)
    assert [row["image"] for row in run(NAMES, output="out.jsonl", sidecars=True)] == [NAMES[0], *NAMES[2:]]
    assert [json.loads(line)["image"] for line in (here / "out.jsonl").read_bytes().splitlines()] == NAMES
    assert len(list(here.rglob("*.txt"))) == 4


def test_images_in_memory_keep_their_place_among_files(here, run):
    files = run(NAMES[:3])
    mixed = run([noise(0), NAMES[1], np.asarray(noise(2))])
    assert mixed == [{"caption": files[0]["caption"]}, files[1], {"caption": files[2]["caption"]}]
    assert run(noise(0)) == run((here / NAMES[0]).read_bytes()) == mixed[:1]
    assert run(np.array(NAMES[:3])) == files
    with pytest.raises(InputError, match="no name"):
        run([noise(0)], output="out.csv")


def test_prefix_suffix_and_sentence_reach_every_caption(here, run):
    (plain,) = run(NAMES[0], boxes='NP:"a red bus" VP:"runs"', prefix="sks, ", suffix=" (1)", sentence=True)
    assert plain["caption"] == "sks, A red bus runs. (1)"
    run(NAMES[0], length=5, num_return_sequences=2, prefix="x ", sidecars=True)
    assert [line[:2] for line in (here / "=sum.txt").read_text(encoding="utf-8").splitlines()] == ["x ", "x "]


def write_shard(path, members):
    with tarfile.open(path, "w:gz" if path.endswith("gz") else "w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def test_shards_are_read_in_place_and_resumed(here, run):
    first, second = (here / NAMES[0]).read_bytes(), (here / NAMES[1]).read_bytes()
    write_shard("0.tar", {"./1.jpg": first, "1.txt": b"old", "._1.jpg": b"litter", "2.jpg": b"", "d/3.png": second})
    write_shard("1.tar.gz", {"4.png": second})
    rows = run("0.tar", output="out.csv") + run(["*.tar", "1.tar.gz"], output="out.csv")[1:]
    assert [row["image"] for row in rows] == ["0.tar/1.jpg", "0.tar/2.jpg", "0.tar/d/3.png", "1.tar.gz/4.png"]
    assert "0.tar/2.jpg: the file is empty" in rows[1]["error"]
    assert [rows[0]["caption"], rows[2]["caption"]] == [row["caption"] for row in run(NAMES[:2])]
    with pytest.raises(InputError, match="use --output"):
        run("0.tar", sidecars=True)


@pytest.mark.parametrize("size", [0, 700, 2048, 2100, 2600])
def test_a_cut_shard_is_reported_and_finished_once_it_is_whole(size, here, run):
    write_shard("0.tar", {f"{index}.png": (here / NAMES[0]).read_bytes() for index in range(4)})
    whole = (here / "0.tar").read_bytes()
    (here / "0.tar").write_bytes(whole[:size])
    assert [row["image"] for row in run("0.tar", output="out.jsonl") if "error" in row] == ["0.tar"]
    (here / "0.tar").write_bytes(whole)
    assert all("caption" in row for row in run("0.tar", output="out.jsonl"))
    assert (here / "out.jsonl").read_bytes().count(b'"caption"') == 4


@pytest.mark.skipif(sys.platform != "linux", reason="uses SIGKILL")
def test_killed_and_run_again_with_one_process_or_two_each_file_has_one_row(model_folder, tmp_path):
    noise(0).save(tmp_path / "0.png")
    for index in range(1, 900):
        os.link(tmp_path / "0.png", tmp_path / f"{index}.png")
    output = tmp_path / "out.jsonl"
    command = ["-m", "hf_caption", "caption", tmp_path, "--model", model_folder, "--output", output]
    command += ["--batch-size", "1", "--backend", "torch"]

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

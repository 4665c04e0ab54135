"""What differs between machines: the cache's room, file modes, CPU quotas and devices."""

import os
import shutil
import stat
import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from helpers import noise
from onnx import TensorProto, helper

from hf_caption import Captioner, InputError, devices
from hf_caption.data.features import FeatureCache
from hf_caption.export import decoder_graph
from hf_caption.hub.cache import hold, trim
from hf_caption.inference import sessions
from hf_caption.inference.backends import made_once
from hf_caption.inference.graphs import graph_cache
from hf_caption.models.integration.folders import give_usual_mode

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs shared locks and file modes")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_CAPTION_CACHE", str(tmp_path))
    return tmp_path


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@posix_only
def test_the_cache_loses_what_was_used_longest_ago_and_nothing_in_use(cache, monkeypatch):
    entries = ["models/busy", "models/used", "features/old", "onnx/older.onnx", "onnx/newer.onnx"]
    for age, entry in enumerate(entries):
        write(cache, {entry if "." in entry else f"{entry}/file": "x" * 1000})
        os.utime(cache / entry, (age, age))
    write(cache, {"not ours/file": "x" * 9000})
    code = (
        "import sys, pathlib, hf_caption.hub.cache as c; print(c.hold(pathlib.Path(sys.argv[1])), flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, cache / entries[0]], **pipes) as job:
        job.stdout.readline()
        hold(cache / entries[1])
        monkeypatch.setenv("HF_CAPTION_CACHE_GB", "4e-6")
        made_once(cache / "onnx/new.onnx", lambda path: path.write_text("x" * 900))
        assert [(cache / entry).exists() for entry in entries] == [True, True, False, False, True]
        monkeypatch.setenv("HF_CAPTION_CACHE_GB", "0")
        trim()
        assert [(cache / entry).exists() for entry in entries] == [True, True, False, False, False]
        job.communicate(b"\n")
    trim()
    assert not (cache / entries[0]).exists() and (cache / "onnx/new.onnx").exists() and (cache / "not ours").exists()
    monkeypatch.setenv("HF_CAPTION_CACHE_GB", "lots")
    with pytest.raises(InputError, match="number of gigabytes"):
        trim()


def test_a_failed_export_is_tried_again_and_a_job_keeps_its_files(cache, model_folder, boficap, processor, monkeypatch):
    monkeypatch.setenv("HF_CAPTION_CACHE_GB", "0")
    features = FeatureCache(boficap, processor)
    monkeypatch.setattr(decoder_graph, "decoder_graph", lambda *_: 1 / 0)
    assert "caption" in Captioner(model_folder, backend="onnx")(noise(0))[0]
    monkeypatch.setattr(decoder_graph, "decoder_graph", lambda *_: onnx.ModelProto(ir_version=9))
    model = graph_cache.cached_onnx_model(model_folder, [])
    trim()
    assert model.decoders["na"].path.exists() and model.backbone.path.exists() and features.folder.exists()


def test_an_exports_key_covers_the_libraries_and_a_local_text_tower(model_folder, tmp_path, monkeypatch):
    folder = shutil.copytree(model_folder, tmp_path / "model")
    (folder / "config.json").write_text(f'{{"backbone_name": "{(tmp_path / "tower").as_posix()}"}}')
    keys = []
    for weights in "aab":
        write(tmp_path, {"tower/model.safetensors": weights})
        keys.append(graph_cache._key(folder, ["pear"]))
    monkeypatch.setattr(graph_cache, "version", lambda _: "99")
    assert keys[0] == keys[1] != keys[2] != graph_cache._key(folder, ["pear"])


def test_a_graph_that_has_run_outlives_its_file(tmp_path):
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [1])] for name in "xy"]
    body = helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "minus", *ends)
    model = helper.make_model(body, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    (path := tmp_path / "a.onnx").write_bytes(model.SerializeToString())
    graph = sessions.Graph(path)
    graph.session(1)
    path.unlink()
    assert graph.run({"x": np.ones(1, np.float32)}, threads=2)["y"] == -1


@posix_only
@pytest.mark.parametrize("umask", [0o022, 0o077])
def test_a_private_file_gets_the_usual_mode(umask, tmp_path):
    (tmp_path / "a").touch(0o400)
    usual = os.umask(umask)
    give_usual_mode(tmp_path / "a")
    os.umask(usual)
    assert stat.S_IMODE((tmp_path / "a").stat().st_mode) == 0o666 & ~umask and os.listdir(tmp_path) == ["a"]


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/", {"cpu.max": "max 100000\n"}, None),
        ("0::/pod/job", {"pod/cpu.max": "50000 100000", "pod/job/cpu.max": "400000 100000"}, 1),
        ("3:cpu,cpuacct:/docker/1", {"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
    ],
)
def test_a_containers_quota_is_read(groups, files, cores, tmp_path):
    write(tmp_path, {"proc/self/cgroup": groups} | {f"sys/fs/cgroup/{name}": text for name, text in files.items()})
    assert sessions.cpu_quota(tmp_path) == cores and sessions.cpu_quota(tmp_path / "absent") is None


def test_the_quota_sets_the_threads_unless_the_user_does(monkeypatch):
    threads = [64]
    monkeypatch.setattr(sessions, "cpu_quota", lambda: 2)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads[-1])
    monkeypatch.setattr(torch, "set_num_threads", threads.append)
    monkeypatch.setenv("OMP_NUM_THREADS", "64")
    sessions.limit_torch_threads()
    assert sessions.available_cores() == 64
    monkeypatch.delenv("OMP_NUM_THREADS")
    assert sessions.available_cores() == 2
    sessions.limit_torch_threads()
    assert threads == [64, 2]


def test_only_a_cuda_gpu_that_works_is_chosen_by_default(monkeypatch, caplog):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("mps"))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert devices.choose_device(None).type == "cpu" and not caplog.text

    def fail(*_, **__):
        raise RuntimeError("no kernel image is available")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", fail)
    assert devices.choose_device(None).type == "cpu" and "no kernel image" in caplog.text
    with pytest.raises(InputError, match="Cannot use the device cuda: no kernel image"):
        devices.choose_device("cuda")


def test_saved_weights_have_the_mode_of_the_other_files(model_folder):
    assert (model_folder / "model.safetensors").stat().st_mode == (model_folder / "config.json").stat().st_mode

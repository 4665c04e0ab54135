"""Real processes: several under `accelerate launch`, and one that is killed."""

import json
import os
import signal
import socket
import subprocess
import sys

import pytest
import torch
from helpers import make_shapes
from safetensors.torch import load_file

from hf_caption.evaluation import evaluate
from hf_caption.training import train

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses gloo and SIGKILL")

SHARED_RUN = """
import json, sys
from accelerate import PartialState
from hf_caption.data import features
from hf_caption.evaluation import evaluate
from hf_caption.training import train

recipe, data, output = sys.argv[1:]
saved, save = [], features.save_features
features.save_features = lambda path, values: (saved.append(path.name), save(path, values))
train(recipe, data, output)
scores = evaluate(data, model=output, meteor=False, output=f"{output}/predictions.json")
state = PartialState()
with open(f"{output}/rank-{state.process_index}.json", "w") as file:
    json.dump({"world": state.num_processes, "scores": scores, "saved": saved}, file)
state.destroy_process_group()
"""

KILLED_RUN = """
import os, signal, sys
from hf_caption.cli import main
from hf_caption.training.loop import checkpoint, stages

moment, step, save = sys.argv[1], stages.StageRunner._step, checkpoint.save_file

def dying_step(self, name, *arguments):
    if moment == "mid-epoch" and self.checkpoint.progress.step == 6:
        os.kill(os.getpid(), signal.SIGKILL)
    return step(self, name, *arguments)

def dying_save(tensors, path, metadata):
    save(tensors, path, metadata)
    if moment == "mid-save" and '"finished": ["human"], "step": 2' in metadata["progress"]:
        os.truncate(path, os.path.getsize(path) // 2)
        os.kill(os.getpid(), signal.SIGKILL)

stages.StageRunner._step, checkpoint.save_file = dying_step, dying_save
main(sys.argv[2:])
"""


def launch(*arguments, **environment):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", "2"]
    command += ["--main_process_ip", "127.0.0.1", "--main_process_port", str(port), *map(str, arguments)]
    environment = os.environ | {"ACCELERATE_USE_CPU": "true", "CUDA_VISIBLE_DEVICES": ""} | environment
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout


def weights(folder):
    return load_file(folder / "model.safetensors")


def test_two_processes_share_all_the_work_and_score_as_one(recipe, tmp_path):
    data, run = make_shapes(tmp_path / "data", count=41), tmp_path / "run"  # 25 to train on: a last batch of one
    stages = {"distill": {"teacher_captions": 2, "accumulation": 2}, "scst": {"objective": "scst", "epochs": 1}}
    path = recipe("boficap", stages, teacher=str(recipe("caption_transformer")))
    (tmp_path / "script.py").write_text(SHARED_RUN)
    launch(tmp_path / "script.py", path, data, run, HF_CAPTION_CACHE=str(tmp_path / "cache"))

    ranks = [json.loads((run / f"rank-{rank}.json").read_text()) for rank in range(2)]
    assert [rank["world"] for rank in ranks] == [2, 2]
    assert min(len(rank["saved"]) for rank in ranks) > 15
    assert len(ranks[0]["saved"] + ranks[1]["saved"]) == len({*ranks[0]["saved"], *ranks[1]["saved"]}) == 41
    assert ranks[0]["scores"] == ranks[1]["scores"] == evaluate(data, model=run, meteor=False)
    assert [row["image_id"] for row in json.loads((run / "predictions.json").read_text())] == [
        f"{i}.png" for i in range(34, 41)
    ]
    best = json.loads((run / "training.json").read_text())["best"]["scores"]["data"]
    assert evaluate(data, model=run, split="validation", meteor=False).items() >= best.items()


def test_two_processes_train_the_weights_of_one(recipe, shapes, tmp_path):
    """With no dropout and both captions of each image, a batch is the same however it is divided."""
    path = recipe("caption_transformer", {"human": {"epochs": 1, "batch_size": 7}})
    overrides = {"model.dropout": 0.0, "model.feature_dropout": 0.0}
    settings = [f"{key}={value}" for key, value in overrides.items()]
    out = launch(
        "-m",
        "hf_caption",
        "train",
        "--recipe",
        path,
        "--data",
        shapes,
        "--output",
        tmp_path / "two",
        "--set",
        *settings,
    )
    assert out.count(str(tmp_path / "two")) == 1
    one, two = weights(train(path, shapes, tmp_path / "one", overrides=overrides)), weights(tmp_path / "two")
    for name in ("words.weight", "decoder.layers.0.mlp_in.weight", "encoder.project.weight"):
        assert (one[name] - two[name]).abs().mean() < 1e-5


def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(recipe, shapes, tmp_path):
    path = recipe(stages={"human": {}, "scst": {"objective": "scst", "learning_rate": 1e-4}}, checkpoint_minutes=0)
    command = ["train", "--recipe", str(path), "--data", str(shapes), "--output", str(tmp_path / "run")]
    for moment in ("mid-epoch", "mid-save"):
        done = subprocess.run([sys.executable, "-c", KILLED_RUN, moment, *command], capture_output=True, text=True)
        assert done.returncode == -signal.SIGKILL, done.stderr
    assert list((tmp_path / "run" / "training").glob(".*.partial"))
    resumed, unbroken = train(path, shapes, tmp_path / "run"), train(path, shapes, tmp_path / "unbroken")
    assert (resumed / "training.json").read_text() == (unbroken / "training.json").read_text()
    torch.testing.assert_close(weights(resumed), weights(unbroken), atol=0, rtol=0)
    assert not list((tmp_path / "run" / "training").glob(".*.partial"))

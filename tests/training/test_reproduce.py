"""`hf-caption reproduce` with its real recipes at a tiny size, and the real client on a stand-in for the Hub."""

import json
import os
import signal
import subprocess
import sys
import threading
from functools import partial

import pytest
import torch
from helpers import SIZES, cli, make_text_backbone
from safetensors.torch import load_file
from stand_in_data import repositories, write_coco, write_regions
from stand_in_hub import Hub

from hf_caption import training
from hf_caption.data import standard
from hf_caption.evaluation import score

reproduce = partial(training.reproduce, meteor=False)

TINY = {f"model.{name}": value for name, value in SIZES.items()}
TINY |= {"epochs": 1, "max_steps": 3, "parser": "chunks", "checkpoint_minutes": 0, "precision": "fp32"}

# It fetches the other two data sets, and then dies in the student's first stage.
KILLED_RUN = """
import os, signal, sys
from hf_caption.cli import main
from hf_caption.data.standard import COCO, FLICKR30K, load_standard
from hf_caption.training.loop.stages import StageRunner

load_standard(FLICKR30K, None, None, need_images=True)
load_standard(COCO, None, None, need_images=False)
step = StageRunner._step

def dying_step(self, name, *arguments):
    if name == "distill" and self.checkpoint.progress.step == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    return step(self, name, *arguments)

StageRunner._step = dying_step
main(sys.argv[1:])
"""

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses SIGKILL")


def flags(settings):
    return ["--set", *(f"{key}={value}" for key, value in settings.items())]


def read(path):
    return json.loads(path.read_text())


@pytest.fixture(scope="module")
def killed(tmp_path_factory, backbone):
    """The folder of a killed run. All three data sets are in the cache, and their Hub is gone."""
    output = tmp_path_factory.mktemp("killed") / "run"
    with Hub() as hub:
        hub.repos = repositories()
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        arguments = [
            "reproduce",
            "boficap",
            "--output",
            output,
            "--device",
            "cpu",
            *flags(TINY | {"backbone": backbone}),
        ]
        environment = os.environ | {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_XET": "1"}
        done = subprocess.run([sys.executable, "-c", KILLED_RUN, *arguments], env=environment, capture_output=True)
        hub.shutdown()
    assert done.returncode == -signal.SIGKILL, done.stderr.decode()
    return output


def test_a_killed_run_ends_as_an_unbroken_one(killed, backbone, tmp_path, capsys):
    assert not (killed / "scores.json").exists()
    settings = TINY | {"backbone": str(backbone)}
    status, printed, messages = cli(
        capsys, "reproduce", "boficap", "--output", killed, "--device", "cpu", "--no-meteor", *flags(settings)
    )
    assert status == 0 and "Resuming the run" in messages
    assert "The test split has 4 images, where Karpathy's has 5,000." in messages
    assert "na (the paper has BLEU-4 38.2 and CIDEr 125.6)" in printed and printed.count("\nCIDEr") == 3

    unbroken = reproduce("boficap", tmp_path, overrides=settings, device="cpu")
    assert read(killed / "scores.json") == unbroken and list(unbroken) == ["teacher", "na", "sa"]
    weights = [load_file(folder / "boficap-coco" / "model.safetensors") for folder in (killed, tmp_path)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert read(tmp_path / "boficap-coco" / "training.json")["training_images"] == {"coco.jsonl": 20}

    predictions = tmp_path / "predictions" / "sa.json"
    assert [row["image_id"] for row in read(predictions)] == [924, 925, 926, 927]
    assert score(predictions, tmp_path / "data" / "coco.jsonl", meteor=False)["bleu_1"] == unbroken["sa"]["bleu_1"]


def test_region_features_need_no_photos(killed, tmp_path):
    results = reproduce("boficap", tmp_path / "run", features=write_regions(tmp_path / "regions.tsv"), overrides=TINY)
    config = read(tmp_path / "run" / "boficap-coco" / "config.json")
    assert (results["na"]["images"], config["feature_size"], config.get("vision_config")) == (4, 8, None)


def test_viscon_learns_the_captions_that_people_wrote(killed, backbone, tmp_path):
    results = reproduce("viscon", tmp_path, overrides=TINY | {"backbone": str(backbone)})
    assert {name: each["images"] for name, each in results.items()} == {"base": 4, "att": 4}
    vocabulary = read(tmp_path / "viscon-att-flickr" / "config.json")["vocabulary"]
    assert "ball" in vocabulary and "rewritten" not in vocabulary


def test_the_open_vocabulary_from_a_local_copy(tmp_path):
    (tmp_path / "names.txt").write_text("ball\ncube\nfloor\ndog")
    settings = {"backbone": str(make_text_backbone(tmp_path / "siglip")), "names": str(tmp_path / "names.txt")}
    data = write_coco(tmp_path / "coco", 2014) / "dataset_coco.json"
    results = reproduce("open", tmp_path / "run", data=data, overrides=TINY | settings | {"model.num_names": 4})
    record = read(tmp_path / "run" / "boficap-open-coco" / "training.json")
    assert record["training_texts"] == {"coco": 100}, "only the training captions"
    assert [row["stage"] for row in record["history"]] == ["distill", "scst"] and results["sa"]["paper"] is None


@pytest.mark.parametrize("year", [2014, 2017])
def test_local_photos_get_karpathys_splits(killed, tmp_path, year):
    splits = standard.load_standard(standard.COCO, None, write_coco(tmp_path, year), need_images=True)
    assert splits.num_rows == {"train": 20, "validation": 4, "test": 4}
    assert splits["test"][0]["image_id"] == 924 and splits["test"][0]["image"].size == (32, 32)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["blip"], "choose one of boficap, viscon, open"),
        (["viscon", "--features", "."], "leave out --features"),
        (["boficap", "--features", "lost"], "lost do not exist"),
        (["viscon", "--images", "."], "--data dataset_flickr30k.json"),
        (["boficap", "--set", "epoch=1"], "no such setting"),
        (["boficap", "--data", "captions_train2014.json", "--features", "."], "has no validation split"),
        (["boficap", "--output", "."], "is not empty"),
    ],
)
def test_mistakes_are_named_before_any_work(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "captions_train2014.json").write_text(json.dumps({"annotations": [{"image_id": 1, "caption": "a"}]}))
    status, _, error = cli(capsys, "reproduce", "--output", "run", *arguments)
    assert status == 1 and message in error


def test_half_a_download_is_not_taken_for_a_whole_one(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HF_CAPTION_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    folder = tmp_path / "data" / "bitmind" / "MS-COCO"
    folder.mkdir(parents=True)
    (folder / "train-00000-of-00002.parquet").touch()
    status, _, error = cli(capsys, "reproduce", "boficap", "--output", tmp_path / "run")
    assert status == 1 and "Cannot download bitmind/MS-COCO" in error and not (folder / ".complete").exists()

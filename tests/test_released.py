"""What users stored with a release still opens. The files under released/ are never made again."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from hf_caption.inference import caption
from hf_caption.training import train

PHOTOS = ["data/0.png", "data/1.png"]


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "released" / "format-1", tmp_path / "copy"))


@pytest.mark.parametrize("family", ["boficap", "caption_transformer", "caption_naic", "viscon", "caption_lstm"])
def test_a_model_folder_gives_the_captions_that_it_gave(family):
    stored = map(json.loads, Path(f"{family}.jsonl").read_text(encoding="utf-8").splitlines())
    for row, old in zip(caption(PHOTOS, model=family, details=True, device="cpu"), stored, strict=True):
        assert row == old | {"confidence": pytest.approx(old["confidence"], abs=1e-4)}


@pytest.mark.parametrize("output", ["boficap.jsonl", "boficap.csv"])
def test_caption_output_is_taken_up(output):
    before = Path(output).read_bytes()
    rows = list(caption([*PHOTOS, "data/2.png"], model="boficap", output=output))
    assert [row["image"] for row in rows] == ["data/2.png"]
    assert Path(output).read_bytes().startswith(before)


def test_a_checkpoint_resumes(caplog):
    with caplog.at_level("INFO", "hf_caption"):
        weights = load_file(train("recipe.yaml", "data", "run") / "model.safetensors")
    assert "Resuming" in caplog.text
    # A resume that forgets the optimizer's state, or repeats a step, is off by over 1e-3.
    torch.testing.assert_close(
        weights["words.weight"], load_file("resumed.safetensors")["words.weight"], atol=1e-4, rtol=0
    )


def test_a_model_with_a_truth_head_gives_the_rows_that_it_gave_and_its_output_is_taken_up(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "released" / "format-3", tmp_path / "format-3"))
    output, options = Path("boficap.jsonl"), {"model": "boficap", "details": True, "keywords": 2, "device": "cpu"}
    stored = map(json.loads, output.read_text(encoding="utf-8").splitlines())
    for row, old in zip(caption(PHOTOS, **options), stored, strict=True):
        near = {key: pytest.approx(old[key], abs=1e-4) for key in ("confidence", "trust")}
        near["phrases"] = [pytest.approx(phrase, abs=1e-4) for phrase in old["phrases"]]
        assert row == old | near
    assert [Path(row["image"]).name for row in caption([*PHOTOS, "data/2.png"], output=output, **options)] == ["2.png"]


@pytest.mark.parametrize("family", ["boficap", "caption_transformer"])
def test_an_open_vocabulary_gives_the_rows_that_it_gave_and_its_output_is_taken_up(family, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "released" / "format-2", tmp_path / "format-2"))
    output, options = Path(f"{family}.jsonl"), {"model": family, "details": True, "keywords": 2, "device": "cpu"}
    stored = map(json.loads, output.read_text(encoding="utf-8").splitlines())
    for row, old in zip(caption(PHOTOS, **options), stored, strict=True):
        assert row == old | {key: pytest.approx(old[key], abs=1e-4) for key in ("confidence", "trust")}
    assert [Path(row["image"]).name for row in caption([*PHOTOS, "data/2.png"], output=output, **options)] == ["2.png"]

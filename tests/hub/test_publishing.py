"""Pushing with the real client to a stand-in, and loading from it as a stranger would."""

import json
import re
import shutil
import subprocess
import sys
import threading

import pytest
from helpers import FAMILIES, make_babbler, noise
from huggingface_hub import ModelCard
from stand_in_hub import Hub
from transformers import pipeline

from hf_caption.training import train

PUSHES = """
import sys
from hf_caption.cli import main
from transformers import pipeline

recipe, data, *families = sys.argv[1:]
for family in families:
    assert main(["push", family, f"me/{family}", "--private"]) == 0
assert main(["train", "--recipe", recipe, "--data", data, "--output", "run", "--push-to-hub", "me/run"]) == 0
captioner = pipeline("image-to-text", model="boficap")
captioner.push_to_hub("me/pipeline")
captioner.model.push_to_hub("me/parts")
captioner.processor.push_to_hub("me/parts")
captioner.model.save_pretrained("saved", push_to_hub=True, repo_id="me/saved")
captioner.processor.save_pretrained("saved", push_to_hub=True, repo_id="me/saved")
"""

STRANGER = """
import json, sys
sys.modules["hf_caption"] = None
from transformers import pipeline

found = {}
for name in sys.argv[1:]:
    captioner = pipeline("image-to-text", model=f"me/{name}", trust_remote_code=True)
    captioner.save_pretrained(f"again/{name}")
    found[name] = captioner("photo.jpg")
    assert pipeline("image-to-text", model=f"again/{name}", trust_remote_code=True)("photo.jpg") == found[name]
print(json.dumps(found))
"""


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with Hub() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = {"HF_ENDPOINT": server.url, "HF_TOKEN": "hf_dummy", "HF_HUB_DISABLE_XET": "1", "HF_HUB_OFFLINE": "0"}
        settings |= {"HF_HOME": str(tmp_path / "home"), "HF_HUB_CACHE": str(tmp_path / "home" / "hub")}
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(tmp_path)
        yield server
        server.shutdown()


def python(*arguments, status=0):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, timeout=200)
    assert done.returncode == status, done.stderr[-3000:]
    return done


def test_every_way_of_pushing_loads_without_the_package(hub, processor, recipe, shapes, tmp_path):
    noise(0).save("photo.jpg")
    for family in FAMILIES:
        make_babbler(family).save_pretrained(family)
        processor.save_pretrained(family)
    (tmp_path / "boficap" / "my-notes.txt").write_text("private")
    python("-c", PUSHES, recipe(), shapes, *FAMILIES)

    assert hub.private["me/boficap"] and not hub.private["me/run"]
    assert hub.repos["me/run"].keys() - hub.repos["me/boficap"].keys() == {"training.json"}
    assert hub.repos["me/run"]["README.md"] == (tmp_path / "run" / "README.md").read_bytes()
    assert not any("/" in name or "notes" in name for files in hub.repos.values() for name in files)
    local = {name: name for name in (*FAMILIES, "run")} | dict.fromkeys(["pipeline", "parts", "saved"], "boficap")
    expected = {name: pipeline("image-to-text", model=folder)("photo.jpg") for name, folder in local.items()}
    assert json.loads(python("-c", STRANGER, *local).stdout) == expected


@pytest.mark.parametrize(
    ("fault", "message"),
    [("token", "hf auth login"), ("refuse", "refused the upload to me/x (403"), ("drop", "connection to the Hub")],
)
def test_a_failed_push_is_explained_and_leaves_the_folder(fault, message, hub, model_folder, monkeypatch):
    def state():
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in model_folder.iterdir()}

    hub.fault, before = fault, state()
    if fault == "token":
        monkeypatch.delenv("HF_TOKEN")
    last = python("-m", "hf_caption", "push", model_folder, "me/x", status=1).stderr.splitlines()[-1]
    assert last.startswith("hf-caption: error:") and message in last
    assert state() == before and not any(hub.repos.values())


def test_the_card_holds_the_runs_results_and_a_snippet_that_runs(recipe, shapes, tmp_path, monkeypatch):
    run = train(recipe(), shapes, tmp_path / "run")
    card, record = ModelCard.load(run / "README.md"), json.loads((run / "training.json").read_text())
    results = {each.metric_type: each.metric_value for each in card.data.eval_results}
    assert results["cider"] == round(record["best"]["cider"], 2)
    assert "non-commercial" in card.text and "learning_rate: 0.005" in card.text
    monkeypatch.chdir(tmp_path)
    noise(0).save("photo.jpg")
    shutil.copytree(run, "path/or/id/of/this/model")
    (code,) = re.findall(r"```python\n(.*?)```", card.text, re.DOTALL)
    assert "generated_text" in python("-c", f"import sys; sys.modules['hf_caption'] = None\n{code}").stdout

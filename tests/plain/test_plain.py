"""Every flag and command of the plain install, once."""

import json
import os
import subprocess
import sys
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest

import hf_caption
from hf_caption import Captioner

COMMAND = [sys.executable, "-m", "hf_caption"]


@pytest.fixture
def caption(cli):
    return lambda *flags: json.loads(cli("caption", "cat.jpg", *flags))


def test_the_first_run_downloads_the_image_tower_alone_and_the_next_needs_no_network(tmp_path):
    hub, command = {"HF_HUB_CACHE": str(tmp_path / "hub")}, [*COMMAND, "caption", "cat.jpg"]
    first = subprocess.run(command, env=os.environ | hub, capture_output=True, text=True)
    assert first.returncode == 0 and "cat" in json.loads(first.stdout)["caption"].split(), first.stderr
    downloads = [*(tmp_path / "hub").glob("*/blobs/*"), *Path(os.environ["HF_CAPTION_CACHE"]).glob("towers/*")]
    assert 300e6 < sum(path.stat().st_size for path in downloads) < 400e6

    offline = os.environ | hub | {"HF_HUB_OFFLINE": "1"}
    fast = subprocess.run([*command, "--model", "boficap-fast"], env=offline, capture_output=True, text=True)
    assert fast.returncode == 0 and "cat" in json.loads(fast.stdout)["caption"].split(), fast.stderr


def test_wording(caption):
    row = caption("--details", "--keywords", "3", "--neutral")
    assert row["kind"] == "photo" and any("cat" in name for name in row["keywords"])
    assert " ".join(phrase["text"] for phrase in row["phrases"]) == row["caption"]
    assert len(caption("--detail", "brief")["caption"]) < len(caption("--detail", "full")["caption"])
    Path("without.txt").write_text("cat\n")
    assert "cat" not in caption("--without", "without.txt")["caption"].split()
    assert caption("--read-text")["text"] == ""


@pytest.mark.parametrize("mode", ["na", "sa"])
def test_steering(caption, mode):
    words = caption("--mode", mode, "--boxes", 'NP:3 VP:"is ignoring" NP:2')["caption"].split()
    assert "cat" in words and words[3:5] == ["is", "ignoring"] and len(words) == 7
    assert len(caption("--mode", mode, "--length", "3")["caption"].split()) == 3
    row = caption("--mode", mode, "--num-captions", "3")
    assert len({each["caption"] for each in (row, *row["alternatives"])}) == 3


def test_own_names_and_an_export_with_them(caption, cli):
    Path("names.txt").write_text("CAT\nTABBY CAT\nBramley apple\n")
    flags = ["--keywords", "5", "--boxes", "NP:3"]
    row = caption("--names", "names.txt", *flags)
    assert "CAT" in " ".join([row["caption"], *row["keywords"]])
    program = cli("export", "boficap", "out", "--names", "names.txt").strip()
    assert json.loads(subprocess.check_output([sys.executable, program, "cat.jpg", *flags])) == row


def test_outputs_search_and_alt_text(cli):
    cli("caption", ".", "--output", "rows.jsonl", "--details")
    cli("apply", "rows.jsonl", "--sidecars")
    assert "cat" in Path("cat.txt").read_text()
    assert Path(json.loads(cli("search", "a cat", ".", "--top", "1"))["image"]).name == "cat.jpg"
    Path("page.md").write_text("![](cat.jpg)\n")
    cli("alt", "page.md", "--write", "--output", "unsure.jsonl")  # the caption goes to one of the two
    written = Path("page.md").read_text().partition("](")[0]
    assert "cat" in written or "cat" in json.loads(Path("unsure.jsonl").read_text())["caption"]


def test_a_captioner_embeds_photos_and_texts():
    captioner = Captioner()
    cat, dog = captioner.embed_text(["a cat", "a dog"]) @ captioner.embed("cat.jpg")[0]
    assert cat > dog and captioner.identity != Captioner("boficap-fast").identity


@contextmanager
def listening(*arguments):
    with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip().rstrip("/")
        finally:
            process.kill()


def test_the_server():
    with listening("serve", "--port", "0") as url:
        response = urllib.request.urlopen(f"{url}/caption?detail=full", Path("cat.jpg").read_bytes(), timeout=60)
        assert "cat" in json.load(response)["caption"].split()


def test_the_demo():
    with listening("demo") as url:
        assert b"Boxes" in urllib.request.urlopen(f"{url}/config", timeout=60).read()


@pytest.mark.parametrize(
    ("command", "extra"),
    [
        ("caption cat.jpg --model transformer", "torch"),
        ("caption cat.jpg --backend torch", "torch"),
        ("caption cat.jpg --device cuda", "torch"),
        ("caption cat.jpg --dtype bf16", "torch"),
        ("export viscon out", "torch"),
        ("push boficap me/model", "torch"),
        ("bench", "torch"),
        ("train --data . --output run", "train"),
    ],
)
def test_a_command_that_needs_torch_names_its_extra_in_one_line(cli, command, extra):
    (line,) = cli(*command.split(), status=1).splitlines()
    assert f"pip install '.[{extra}]'" in line


def test_python_that_needs_torch_names_the_extra():
    folder = Path(__file__).parents[1] / "released" / "format-1" / "boficap"
    calls = [hf_caption.default_model, lambda: hf_caption.BoFiCapModel, lambda: Captioner(folder)]
    for call in (*calls, lambda: Captioner()("cat.jpg", use_cache=False)):
        with pytest.raises(ImportError, match="needs the torch extra"):
            call()

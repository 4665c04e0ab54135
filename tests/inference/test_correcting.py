"""Reviewing an output, applying it, and learning from it."""

import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from urllib.parse import urlparse

import pytest
from helpers import cli, needs, noise, unavailable
from PIL import Image
from stand_in_captioner import StandInCaptioner
from test_bulk import write_shard

from hf_caption import InputError
from hf_caption.inference import bulk
from hf_caption.inference.outputs.reading import read_rows
from hf_caption.library.applying import apply
from hf_caption.library.corrections import Replacement, with_caption, without_keyword, without_phrase
from hf_caption.library.reviewing import ConflictError, Review

NAMES = [f"set/{number}.jpg" for number in range(4)]
both_formats = pytest.mark.parametrize("output", ["out.csv", "out.jsonl"])


@pytest.fixture(autouse=True)
def _photos(tmp_path, monkeypatch):
    monkeypatch.setattr(bulk, "Captioner", StandInCaptioner)
    monkeypatch.chdir(tmp_path)
    Path("set").mkdir()
    for seed, name in enumerate(NAMES):
        noise(seed).save(name)


def caption(output="out.jsonl", paths="set", **options):
    return list(bulk.caption(paths, output=output, **{"details": True, "keywords": 2} | options))


def stored(output="out.jsonl"):
    return {os.path.relpath(row["image"]): row for row in read_rows(output)}


def card_of(review, name):
    (card,) = review.cards(name)["cards"]
    return card


def correct(review, name, how, *arguments):
    card = card_of(review, name)
    return review.change(card["id"], card["version"], lambda row: how(row, *arguments))


def files():
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in Path().rglob("*") if path.is_file()}


@both_formats
def test_each_change_is_saved_as_the_persons_and_can_be_undone(output):
    caption(output, sentence=True, prefix="sks, ", suffix=" (1)")
    before, review = stored(output), Review(output)
    settings, subject = review.file.record.settings(), before[NAMES[0]]["phrases"][0]["text"]
    changes = [
        correct(review, NAMES[0], without_phrase, 2, settings),
        correct(review, NAMES[1], without_phrase, 0, settings),
        correct(review, NAMES[2], with_caption, '=Rex, "our" dog'),
        correct(review, NAMES[2], without_keyword, "grass"),
    ]
    rows = stored(output)
    expected = [f"{subject} on the grass. (1)", "sks, On the grass near a road. (1)", '=Rex, "our" dog']
    assert [rows[name]["caption"] for name in NAMES[:3]] == expected
    assert all(rows[name]["reviewed"] and not rows[name]["review"] for name in NAMES[:3])
    assert len(rows[NAMES[0]]["phrases"]) == 2 and "phrases" not in rows[NAMES[2]]
    assert len(rows[NAMES[2]]["keywords"]) == 1 and rows[NAMES[3]] == before[NAMES[3]]
    changes.append(review.change_all(Replacement("GRASS", "lawn")))
    assert changes[-1]["changed"] == 3 and "grass" not in Path(output).read_text(encoding="utf-8")
    assert review.change_all(Replacement("law", "x"))["changed"] == 0
    for change in reversed(changes):
        review.undo(change["undo"])
    assert stored(output) == before


def test_a_spreadsheets_form_and_columns_outlast_a_correction():
    text = "Our photos;;\nImage;Caption;Note;Trust\nset/0.jpg;a dog;mine;0,50\n\nset/1.jpg;é;;0,25\n"
    Path("out.csv").write_text(text, encoding="utf-16")
    review = Review("out.csv")
    assert [card["image"] for card in review.cards()["cards"]] == [NAMES[1], NAMES[0]]
    correct(review, NAMES[0], with_caption, "Rex")
    expected = "Our photos;;\nImage;Caption;Note;Trust;reviewed\nset/0.jpg;Rex;mine;0,50;True\n\nset/1.jpg;é;;0,25;\n"
    assert Path("out.csv").read_text(encoding="utf-16") == expected


@both_formats
@pytest.mark.parametrize("overwrite", [False, True])
def test_two_tabs_and_a_run_lose_no_edit(output, overwrite):
    caption(output, NAMES[:2])
    first, second = Review(output), Review(output)
    seen = card_of(second, NAMES[0])
    next(job := bulk.caption("set", output=output, details=True, keywords=2, batch_size=1, overwrite=overwrite))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda review, name: correct(review, name, with_caption, f"my {name}"), (first, second), NAMES))
    with pytest.raises(ConflictError, match="changed elsewhere"):
        second.change(seen["id"], seen["version"], lambda row: with_caption(row, "too late"))
    list(job)
    rows = list(read_rows(output))
    assert [row["caption"] for row in rows if row.get("reviewed")] == [f"my {name}" for name in NAMES[:2]]
    assert len(rows) == first.cards()["total"] == 4


def test_a_save_that_dies_leaves_the_file_and_its_earlier_edits(monkeypatch):
    caption()
    correct(review := Review("out.jsonl"), NAMES[0], with_caption, "Rex")
    before = Path("out.jsonl").read_bytes()
    monkeypatch.setattr(os, "fsync", lambda _: sys.exit())
    with pytest.raises(SystemExit):
        correct(review, NAMES[1], with_caption, "Tom")
    assert Path("out.jsonl").read_bytes() == before and review.cards()["reviewed"] == 1


def test_pages_follow_on_while_rows_leave_the_filter():
    rows = [{"image": f"{n}.jpg", "caption": f"dog {n}", "trust": n * 37 % 100 / 100} for n in range(100)]
    Path("out.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    review = Review("out.jsonl")
    cards = review.cards(show="unreviewed")["cards"]
    review.change(cards[-1]["id"], cards[-1]["version"], lambda row: with_caption(row, "Rex"))
    while (page := review.cards(show="unreviewed", after=cards[-1]["id"]))["cards"]:
        cards += page["cards"]
    assert [card["trust"] for card in cards] == [n / 100 for n in range(100)]


@both_formats
def test_apply_replaces_our_texts_and_not_the_users(output, capsys):
    caption(output, sidecars=True, imagefolder=True)
    Path("set/1.txt").write_text("my own")
    Path("set/3.txt").unlink()
    review = Review(output)
    for name in NAMES[:2]:
        correct(review, name, with_caption, "Rex")
    before, command = files(), ["apply", output, "--sidecars", "--imagefolder"]
    status, planned, errors = cli(capsys, *command, "--dry-run")
    assert files() == before and status == 1 and "1.txt" in errors
    assert [json.loads(line)["to"] for line in planned.splitlines()] == [
        ["imagefolder", "sidecars"],
        ["imagefolder"],
        ["sidecars"],
    ]
    assert cli(capsys, *command)[:2] == (1, planned)
    assert [Path(f"set/{n}.txt").read_text() for n in (0, 1)] == ["Rex\n", "my own"]

    correct(review, NAMES[0], with_caption, "Rex, asleep")
    assert cli(capsys, *command, "--overwrite")[0] == 0
    correct(review, NAMES[0], with_caption, "Rex, awake")
    assert [row["to"] for row in apply(output, sidecars=True, imagefolder="set")] == [["imagefolder", "sidecars"]]
    assert cli(capsys, *command)[:2] == (0, "")
    caption(None, sidecars=True, imagefolder=True, overwrite=True, prefix="new ")
    texts = [json.loads(line)["text"] for line in Path("set/metadata.jsonl").read_bytes().splitlines()]
    assert texts == [Path(f"set/{n}.txt").read_text(encoding="utf-8").strip() for n in range(4)]
    assert texts[:2] == ["Rex, awake", "Rex"] and texts[2].startswith("new ")


def test_apply_says_what_is_wrong():
    noise(0).save("elsewhere.jpg")
    Path("other").mkdir()
    noise(0).save("other/a.jpg")
    caption(paths=["set", "elsewhere.jpg"])
    for options, cause in [({}, "Say where"), ({"imagefolder": True}, "other"), ({"imagefolder": "set"}, "not in")]:
        with pytest.raises(InputError, match=cause):
            apply("out.jsonl", **options)
    with pytest.raises(InputError, match="There is no"):
        apply("absent.csv", sidecars=True)
    shutil.rmtree("set")
    assert ["error" in row for row in apply("out.jsonl", sidecars=True)] == [False] + [True] * 4
    assert not Path("set").exists()


@pytest.mark.parametrize(("output", "xmp"), [("out.jsonl", "embed"), ("out.csv", "sidecar")])
def test_caption_correct_apply_and_caption_again(output, xmp):
    if not shutil.which("exiftool"):
        unavailable("needs ExifTool")

    def tags():
        paths = [name + ("" if xmp == "embed" else ".xmp") for name in NAMES[:2]]
        return json.loads(subprocess.check_output(["exiftool", "-json", "-Description", "-Subject", *paths]))

    rows = caption(output, NAMES[:2], xmp=xmp)
    if output == "out.csv":  # in a spreadsheet
        content = Path(output).read_bytes().replace(rows[0]["caption"].encode(), b"Rex", 1)
        Path(output).write_bytes(content.replace(b', ""grass""]', b"]", 1))
    else:
        correct(review := Review(output), NAMES[0], with_caption, "Rex")
        correct(review, NAMES[0], without_keyword, "grass")
    before = files()
    assert [row["caption"] for row in apply(output, xmp=xmp, dry_run=True)] == ["Rex"] and files() == before
    apply(output, xmp=xmp)
    corrected = tags()[0]
    assert (corrected["Description"], corrected["Subject"]) == ("Rex", rows[0]["keywords"][0])
    for each in (output, None):
        caption(each, NAMES[:2], xmp=xmp, overwrite=True, prefix="new ")
        first, second = tags()
        assert first == corrected and second["Description"].startswith("new ")
    assert [row["caption"][:3] for row in read_rows(output)] == ["Rex", "new"]


@both_formats
def test_only_reviewed_rows_are_a_data_set(output):
    needs("datasets")
    from hf_caption.data.formats.collection import Collection
    from hf_caption.data.formats.records import Choices
    from hf_caption.data.formats.reviewed import read_reviewed

    caption(output)
    assert not read_reviewed(collection := Collection(), Path(output).absolute(), Choices())
    correct(Review(output), NAMES[2], with_caption, "Rex")
    assert read_reviewed(collection, Path(output).absolute(), Choices())
    assert [(entry.image, entry.captions) for entry in collection.kept()] == [(os.path.abspath(NAMES[2]), ["Rex"])]


def test_the_server_gives_upright_photos_of_the_output_alone_and_only_to_its_own_page():
    needs("fastapi")
    from fastapi.testclient import TestClient

    from hf_caption.serving.review.app import make_app

    exif = Image.Exif()
    exif[274] = 6
    noise(0, (1200, 600)).save(NAMES[0], exif=exif)
    write_shard("0.tar", {"a.jpg": Path(NAMES[0]).read_bytes()})
    Path("secret.jpg").write_text("no picture")
    caption(paths=[NAMES[0], "0.tar", "secret.jpg"])
    client = TestClient(make_app(Review("out.jsonl")), base_url="http://127.0.0.1")
    *cards, failed = client.get("/rows").json()["cards"]
    assert [Image.open(BytesIO(client.get(f"/photos/{card['id']}").content)).size for card in cards] == [(240, 480)] * 2
    for path in (f"/photos/{failed['id']}", f"/photos/{NAMES[1]}", "/out.jsonl", "/..%2fapp.py", "/openapi.json"):
        assert client.get(path).status_code == 404
    before, path, change = Path("out.jsonl").read_bytes(), f"/rows/{failed['id']}", {"version": failed["version"]}
    assert client.get("/rows", headers={"Host": "example.com"}).status_code == 403
    assert (
        client.post(path, json=change | {"caption": "x"}, headers={"Origin": "http://example.com"}).status_code == 403
    )
    for text, status in ((" ", 400), ("x" * 6000, 400), ("\ud800", 400), ("x" * 200_000, 413)):
        body = json.dumps(change | {"caption": text})
        assert client.post(path, content=body, headers={"Content-Type": "application/json"}).status_code == status
    assert Path("out.jsonl").read_bytes() == before
    assert client.post(path, json=change | {"caption": "a note"}).json()["cards"][0]["error"] is None


@contextmanager
def served(output):
    from hf_caption.serving.connections import make_server
    from hf_caption.serving.review.app import make_app

    server = make_server(make_app(Review(output)))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, thread = (
            f"http://127.0.0.1:{listener.getsockname()[1]}",
            threading.Thread(None, server.run, None, [[listener]]),
        )
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


def test_the_page_in_a_browser_at_a_phones_width():
    needs("fastapi", "uvicorn", "playwright")
    if not (chromium := shutil.which("chromium")):
        unavailable("needs Chromium")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    order = [row["image"] for row in sorted(caption(), key=lambda row: row["trust"])]
    markup = "<img src=x onerror=alert(1)> Rex"
    with served("out.jsonl") as url, sync_playwright() as driver:
        as_root = hasattr(os, "geteuid") and os.geteuid() == 0
        browser = driver.chromium.launch(executable_path=chromium, chromium_sandbox=not as_root)
        page, faults = browser.new_page(viewport={"width": 360, "height": 740}), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: urlparse(request.url).hostname == "127.0.0.1" or faults.append(request))
        page.goto(url)
        cards, status = page.get_by_role("listitem"), page.get_by_role("status")
        expect(cards.get_by_role("heading")).to_have_text(order)
        expect(cards.first).to_be_focused()
        expect(cards.first.get_by_role("img")).to_have_js_property("naturalWidth", 40)
        assert page.evaluate("() => document.documentElement.scrollWidth") <= 360

        for keys, said in [("a", "Accepted"), ("3", "Dropped"), ("Shift+Digit2", "Removed"), ("u", "Undone")]:
            page.keyboard.press(keys)
            expect(status).to_contain_text(said)
        page.keyboard.type("je")
        cards.nth(2).get_by_label("Caption", exact=True).fill(markup)
        page.keyboard.press("Enter")
        expect(status).to_contain_text(markup)
        rows = stored()
        assert [bool(rows[name].get("reviewed")) for name in order] == [True, True, True, False]
        assert rows[order[1]]["caption"].endswith("on the grass") and "grass" in rows[order[1]]["keywords"]

        correct(Review("out.jsonl"), order[3], with_caption, "from another tab")
        box = cards.nth(3).get_by_label("Caption", exact=True)
        box.fill("from this tab")
        box.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("from another tab")
        expect(box).to_have_value("from this tab")
        box.press("Enter")
        expect(status).to_contain_text("from this tab")

        cards.first.get_by_role("button", name="Drop the phrase on the grass").click()
        page.get_by_label("Replace", exact=True).fill("rex")
        page.get_by_label("With", exact=True).fill("Max")
        page.get_by_role("button", name="Replace everywhere").click()
        expect(status).to_contain_text("Replaced in 1 of 4")
        page.get_by_role("searchbox").fill("max")
        expect(cards).to_have_count(1)
        expect(cards.get_by_label("Caption", exact=True)).to_have_value(markup.replace("Rex", "Max"))
        expect(page.get_by_role("img")).to_have_count(1)
        page.get_by_role("combobox").select_option("unreviewed")
        expect(cards).to_have_count(0)
        assert faults == [] and "on the grass" not in stored()[order[0]]["caption"]

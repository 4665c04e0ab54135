"""The demo, in headless Chromium."""

import os
import re
import shutil
import subprocess
import sys
from urllib.parse import urlparse

import pytest
from helpers import needs, noise, unavailable
from open_folder import OWN_NAMES, save_open_model
from PIL import Image


@pytest.fixture(scope="module")
def _browser_page(tmp_path_factory):
    needs("gradio", "playwright")
    if not (chromium := shutil.which("chromium")):
        unavailable("needs Chromium")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    model_folder = save_open_model(tmp_path_factory.mktemp("open"))
    command = [sys.executable, "-m", "hf_caption", "demo", "--model", model_folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as driver:
        try:
            url = server.stdout.readline().strip()
            assert urlparse(url).hostname == "127.0.0.1"
            as_root = hasattr(os, "geteuid") and os.geteuid() == 0
            page = driver.chromium.launch(executable_path=chromium, chromium_sandbox=not as_root).new_page()
            page.outside = []
            page.route(
                lambda address: urlparse(address).hostname != "127.0.0.1",
                lambda route: (page.outside.append(route.request.url), route.abort()),
            )
            page.home = url
            yield page
        finally:
            server.kill()


@pytest.fixture
def page(_browser_page):
    _browser_page.goto(_browser_page.home)
    yield _browser_page
    assert _browser_page.outside == []


def upload(page, path):
    page.set_input_files("input[type=file]", path)


def test_a_photo_is_captioned_in_both_modes_and_its_boxes_can_be_edited(page, tmp_path):
    from playwright.sync_api import expect

    noise(0).save(tmp_path / "photo.png")
    upload(page, tmp_path / "photo.png")
    captions, boxes = page.locator("p.caption"), page.get_by_label("Boxes")
    expect(captions).to_have_count(2)
    expect(page.get_by_text(" ms")).to_have_count(2)
    expect(boxes).not_to_be_empty()
    expect(page.locator(".keyword").first).to_be_visible()
    expect(page.get_by_text("a person should review")).to_have_count(2)

    held = []
    page.route("**/queue/join*", lambda route: held.append(route), times=1)
    boxes.fill("NP:“A red bus,” VP:2")
    with page.expect_request("**/queue/join*"):
        page.get_by_role("button", name="Fill these boxes").click()
    boxes.fill("<b>NP</b>")  # typed while the request is on its way
    held[0].continue_()
    expect(captions.locator(".NP")).to_have_text(["a red bus"] * 2)
    expect(captions.locator(".VP").first).to_have_css("background-color", "rgb(255, 223, 186)")
    boxes.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Cannot read boxes at '<b>NP</b>'")

    page.get_by_label("Your own names").fill("\n".join(OWN_NAMES))
    boxes.fill("")
    boxes.press("Enter")
    expect(page.locator(".keyword").first).to_have_text(re.compile("|".join(OWN_NAMES)))


def test_any_file_gets_a_preview_and_captions_or_else_its_cause(page, tmp_path):
    from playwright.sync_api import expect

    needs("pillow_heif")
    import pillow_heif

    pillow_heif.from_pillow(noise(1, (64, 48))).save(tmp_path / "phone.heic")
    noise(2, (50, 30)).save(tmp_path / "scan.tif")
    Image.new("L", (16320, 12240)).save(tmp_path / "200 megapixels.jpg")
    (tmp_path / "text.jpg").write_text("not a photo")
    (tmp_path / "notes.pdf").write_text("%PDF")
    captions, preview = page.locator("p.caption"), page.get_by_alt_text("Your photo")
    widths = {"phone.heic": 64, "text.jpg": None, "scan.tif": 50, "notes.pdf": None, "200 megapixels.jpg": 1024}
    for name, width in widths.items():
        upload(page, tmp_path / name)
        if width:
            expect(preview).to_have_js_property("naturalWidth", width)
        else:
            expect(page.get_by_role("alert")).to_contain_text(f"Cannot read the image {name}: it is not an image")
            expect(preview).to_have_count(0)
        expect(captions).to_have_count(2 if width else 0)

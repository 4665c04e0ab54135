"""The demo, in headless Chromium."""

import os
import shutil
import subprocess
import sys
from urllib.parse import urlparse

import pytest
from helpers import needs, noise, unavailable


@pytest.fixture
def page(model_folder):
    needs("gradio", "playwright")
    if not (chromium := shutil.which("chromium")):
        unavailable("needs Chromium")
    from playwright.sync_api import sync_playwright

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
            page.goto(url)
            yield page
        finally:
            server.kill()


def test_a_photo_is_captioned_in_both_modes_and_its_boxes_can_be_edited(page, tmp_path):
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    noise(0).save(tmp_path / "photo.png")
    page.set_input_files("input[type=file]", tmp_path / "photo.png")
    captions, boxes = page.locator("p.caption"), page.get_by_label("Boxes")
    expect(captions).to_have_count(2)
    expect(page.get_by_text(" ms")).to_have_count(3)
    expect(boxes).not_to_be_empty()

    boxes.fill('NP:"a red bus" VP:2')
    page.get_by_role("button", name="Fill these boxes").click()
    expect(captions.locator(".NP")).to_have_text(["a red bus"] * 2)
    expect(captions.locator(".VP").first).to_have_css("background-color", "rgb(255, 223, 186)")

    boxes.fill("<b>NP</b>")
    boxes.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Cannot read boxes at '<b>NP</b>'")
    assert page.outside == []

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
    _browser_page.set_viewport_size({"width": 1280, "height": 720})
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
    expect(captions.locator(".NP")).to_have_text(["A red bus"] * 2)
    expect(captions.locator(".VP").first).to_have_css("background-color", "rgb(255, 223, 186)")
    boxes.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Cannot read boxes at '<b>NP</b>'")

    page.get_by_label("Your own names").fill("\n".join(OWN_NAMES))
    boxes.fill("")
    boxes.press("Enter")
    expect(page.locator(".keyword").first).to_have_text(re.compile("|".join(OWN_NAMES)))


@pytest.fixture
def captioned(page, tmp_path):
    from playwright.sync_api import expect

    noise(0).save(tmp_path / "photo.png")
    upload(page, tmp_path / "photo.png")
    expect(page.get_by_label("Boxes")).not_to_be_empty()
    return page


def test_only_edited_boxes_steer_and_a_name_leaves_them(captioned):
    from playwright.sync_api import expect

    page = captioned
    captions, boxes, names = page.locator("p.caption"), page.get_by_label("Boxes"), page.get_by_label("Your own names")
    keyword, own = page.locator(".keyword").first, re.compile("|".join(OWN_NAMES))
    fill = page.get_by_role("button", name="Fill these boxes").click
    first_captions, first_boxes = captions.all_inner_texts(), boxes.input_value()
    names.fill("\n".join(OWN_NAMES))
    fill()
    expect(keyword).to_have_text(own)
    names.fill("")
    fill()
    expect(captions).to_have_text(first_captions)
    expect(boxes).to_have_value(first_boxes)

    boxes.fill('NP:"a red bus"')
    fill()
    expect(captions).to_have_text(["a red bus"] * 2)
    names.fill("\n".join(OWN_NAMES))
    fill()
    expect(keyword).to_have_text(own)
    expect(captions).to_have_text(["a red bus"] * 2)
    expect(boxes).to_have_value('NP:"a red bus"')


def test_each_phrase_has_its_trust_and_the_switches_take_effect(captioned):
    from playwright.sync_api import expect

    page = captioned
    caption, phrases = page.locator("p.caption").first, page.locator("p.caption + p").first.locator(".phrase")
    page.get_by_label("Boxes").fill('NP:"a dog" CP:"on" NP:"a road"')
    page.get_by_label("full").check()
    expect(phrases).to_have_text([re.compile(rf"^{text} [01]\.\d\d$") for text in ("a dog", "on a road")])
    page.get_by_label("Boxes").fill("")
    page.get_by_label("brief").check()
    expect(page.locator(".phrase")).to_have_count(2)  # one for each mode
    page.get_by_label("Neutral").check()
    keyword = page.locator(".keyword").first.inner_text()
    page.get_by_label("Words to leave out").fill(f"selfie, {keyword}")
    page.get_by_label("Words to leave out").press("Enter")
    expect(page.locator(".keyword").get_by_text(keyword, exact=True)).to_have_count(0)
    expect(caption).not_to_contain_text(keyword)


def test_a_late_request_does_not_land_on_the_next_photo(captioned, tmp_path):
    from playwright.sync_api import expect

    page, held = captioned, []
    page.route("**/queue/join*", lambda route: held.append(route), times=1)
    page.get_by_label("Boxes").fill('NP:"a red bus"')
    with page.expect_request("**/queue/join*"):
        page.get_by_label("Boxes").press("Enter")
    noise(1, (50, 30)).save(tmp_path / "next.png")
    upload(page, tmp_path / "next.png")
    expect(page.get_by_alt_text("Your photo")).to_have_js_property("naturalWidth", 50)
    held[0].continue_()
    expect(page.get_by_label("Boxes")).to_have_value(re.compile(r"^[NVC]P:\d"))
    assert "a red bus" not in page.locator("p.caption").first.inner_text()


def test_a_phone_shows_the_answer_and_the_button_is_legible(page, tmp_path):
    from playwright.sync_api import expect

    page.set_viewport_size({"width": 360, "height": 640})
    noise(0, (600, 800)).save(tmp_path / "photo.png")
    upload(page, tmp_path / "photo.png")
    caption, button = page.locator("p.caption").first, page.get_by_role("button", name="Fill these boxes")
    expect(caption).to_be_in_viewport(ratio=0.95)
    colours = button.evaluate("button => ['color', 'backgroundColor'].map(name => getComputedStyle(button)[name])")
    light, dark = map(luminance, colours)
    assert (light + 0.05) / (dark + 0.05) >= 4.5
    button.click()
    expect(caption).to_be_in_viewport(ratio=0.95)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.request.get(page.home, headers={"Host": "photos.example"}).status == 403


def luminance(colour):
    """As WCAG defines it."""
    channels = [int(value) / 255 for value in re.findall(r"\d+", colour)]
    linear = [value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4 for value in channels]
    return sum(weight * value for weight, value in zip((0.2126, 0.7152, 0.0722), linear, strict=True))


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

"""Reading the writing in a picture, and quoting its title."""

import io
import socket

import pytest
from helpers import needs, noise
from PIL import Image, ImageDraw, ImageFont

from hf_caption import InputError
from hf_caption.inference.reading import add_text, ocr, quoting, with_text
from hf_caption.inference.reading.layout import Line, find_title, page_text
from hf_caption.inference.reading.privacy import is_private

BODY = "words that run on as prose does"


def line(text, left=20, middle=20, size=10, score=0.99):
    return Line(text, (score,) * len(text), left, left + len(text) * size / 2, middle, size)


def title_of(lines, kind="document"):
    title = find_title(lines, 600, 400, kind)
    return title and title.text


def picture(*lines, size=(400, 240)):
    image = Image.new("RGB", size, "white")
    for text, place, height in lines:
        ImageDraw.Draw(image).text(place, text, "black", ImageFont.load_default(height))
    return image


@pytest.fixture
def quoted(monkeypatch):
    """The row of a picture in which these lines were read."""

    def row_for(lines, caption="a bar chart", kind="chart", row=(), **options):
        monkeypatch.setattr(quoting, "has_writing", lambda *_: True)
        monkeypatch.setattr(quoting, "read_lines", lambda *_, **__: lines)
        return add_text(noise(0, (600, 400)), {"caption": caption, "kind": kind, **dict(row)}, **options)

    return row_for


def test_a_real_reading_quotes_the_title_and_opens_no_connection(monkeypatch):
    needs("rapidocr")
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a download"))
    chart = picture(("Sales by region", (90, 10), 28), ("North", (60, 200), 16), ("South", (260, 200), 16))
    chart.paste(picture(("Millions", (4, 4), 16), size=(80, 28)).rotate(90, expand=True), (5, 80))
    phrases = [{"text": "a bar chart", "trust": 0.8}]
    before = {"caption": "a bar chart", "kind": "chart", "boxes": "NP:3", "trust": 0.8, "phrases": phrases}
    row = add_text(chart, before)
    assert row["caption"] == 'a bar chart titled "Sales by region"'
    assert row["text"] == "Sales by region\nMillions\nNorth South"
    assert " ".join(phrase["text"] for phrase in row["phrases"]) == row["caption"]
    assert row["boxes"] == "NP:3 VP:1 NP:3"
    assert 0.7 < row["trust"] <= 0.8
    assert (before["caption"], len(phrases)) == ("a bar chart", 1)


def test_a_logo_and_a_sign_are_read():
    needs("rapidocr")
    image = picture(("Bakery", (2, 0), 60), size=(190, 76))
    assert add_text(image, {"caption": "a logo", "kind": "logo"})["caption"] == 'a logo that reads "Bakery"'
    assert add_text(image, {"caption": "a sign", "kind": "photo"})["caption"] == 'a sign with the word "Bakery"'


@pytest.mark.parametrize("size", [(1, 1), (3, 500), (900, 2), (320, 240)])
def test_a_photo_with_no_writing_gets_only_a_glance(size, monkeypatch):
    needs("rapidocr")
    monkeypatch.setattr(quoting, "read_lines", lambda *_, **__: pytest.fail("read in full"))
    assert add_text(noise(1, size), {"caption": "a dog"}) == {"caption": "a dog", "text": ""}


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(ocr, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"\.\[ocr\]"):
        with_text([], iter, details=False)


def test_prose_is_read_by_columns_and_a_table_by_rows():
    heading = [line("A heading that lies across both of the columns", size=20)]
    sides = ("l", 20), ("r", 300)
    prose = [line(f"{side}{row} {BODY}", left, 60 + 14 * row) for side, left in sides for row in (0, 1)]
    assert [row[:2] for row in page_text(prose[::-1] + heading).split("\n")] == ["A ", "l0", "l1", "r0", "r1"]
    table = [line("Oslo", 20, 20), line("Rome", 20, 90), line(BODY, 300, 21), line(BODY, 300, 89)]
    assert page_text(table) == f"Oslo {BODY}\nRome {BODY}"
    assert page_text([line("blurred", score=0.6), line("sharp", middle=50)]) == "sharp"


def test_the_title_is_what_stands_out():
    body = [line(BODY, middle=200 + 14 * row) for row in range(5)]
    assert title_of([line("Home"), line("A long", 20, 60, 30), line("title", 20, 95, 30), *body]) == "A long title"
    assert title_of([line("Two", 20, 60, 30), line("words", 75, 61, 28), *body]) == "Two words"
    assert title_of([line("$1,200", size=50), line("Revenue", middle=90, size=20), *body]) == "Revenue"
    assert title_of([line("Sales by region", left=262), *body], "chart") == "Sales by region"


def test_prose_panels_and_labels_are_no_title():
    body = [line(BODY, middle=200 + 14 * row) for row in range(5)]
    assert title_of(body) is None
    assert title_of([line(BODY), *body]) is None
    assert title_of([line("Before", size=20), line("After", left=400, size=20), *body]) is None
    assert title_of([line("This year", left=500, size=12), *body], "chart") is None
    assert title_of([line("Epochs", 280, 380, 14), line("10", middle=100)], "chart") is None
    assert title_of([line("North"), line("East", middle=90, size=18), *body], "chart") is None


@pytest.mark.parametrize(
    "text",
    [
        "Inbox of ann@example.com",
        "ann \uff20 example.com",
        "Call (555) 123-4567",
        "Card 4111 1111 2019 2020",
        "Your code 482 913",
        "Pay 2019-2024-1188",
        "sk-proj-abcdefgh",
        "AKIAIOSFODNN7EXAMPLE",
        "wJalrXUtnFEMI/KMDENG/bPxRfiCY",
        "a1b2c3",
        "ABCDE-FGHIJ-KLMNO",
        "Password: hunter",
        "https://example.com/reset?t=x",
    ],
)
def test_private_writing_is_in_the_text_and_not_in_the_caption(text, quoted):
    row = quoted([line(text, size=30), line("Second best", middle=90, size=20), line("small print", middle=150)])
    assert row["caption"] == "a bar chart"
    assert row["text"].startswith(text)


@pytest.mark.parametrize(
    "text", ["Sales 2019-2024", "Q3 2023/24", "CO2 per 10,000 people", "March 15, 2024", "Key results", "COVID-19"]
)
def test_ordinary_titles_are_not_private(text):
    assert not is_private(text)


def test_a_doubtful_title_is_not_quoted_nor_replaced(quoted):
    labels = [line("Legend", middle=90, size=14), line("North", middle=200), line("South", middle=300)]
    one_bad_letter = Line("Sales by region", (0.5,) + (1.0,) * 12, 20, 200, 20, 24)
    assert quoted([one_bad_letter, *labels])["caption"] == "a bar chart"
    assert quoted([line("Sa1es", size=24, score=0.7), *labels])["caption"] == "a bar chart"
    assert quoted([line("111"), line("OO", middle=90)])["text"] == ""


@pytest.mark.parametrize(
    ("caption", "is_quoted"),
    [
        ("a street sign", True),
        ("a black and white sign on a pole", True),
        ("a parking sign hanging from a wall", True),
        ("a man holding a sign", False),
        ("a bus next to a sign", False),
        ("a sign painter", False),
        ("a main street sign", False),
    ],
)
def test_a_photo_quotes_only_a_sign_that_is_its_subject(caption, is_quoted, quoted):
    row = quoted([line("Main Street")], caption, "photo")
    assert row["caption"] == caption + ' with the words "Main Street"' * is_quoted
    assert row["text"] == "Main Street"


def test_options_and_alternatives(quoted):
    lines = [line('The "big" Cities')]
    assert quoted(lines, without=["city"])["caption"] == "a bar chart"
    assert quoted(lines, quote=False)["caption"] == "a bar chart"
    assert quoted(lines, kind="drawing")["caption"] == "a bar chart"
    row = quoted(lines, row={"alternatives": [{"caption": "a chart"}]}, without=["it"])
    assert row["alternatives"] == [{"caption": "a chart titled \"The 'big' Cities\""}]


def test_batches_keep_their_order_errors_and_streams(tmp_path):
    needs("rapidocr")
    picture(("Bakery", (2, 0), 60), size=(190, 76)).save(tmp_path / "a.png")
    stream = io.BytesIO((tmp_path / "a.png").read_bytes())

    def caption(images):
        assert len(list(images)) == 3
        logo = {"caption": "a logo", "kind": "logo", "trust": 0.9}
        yield [{"error": "broken"}, logo]
        yield [logo | {"image": "gone.png"}]

    first, (gone,) = with_text([b"", stream, tmp_path / "gone.png"], caption, details=False)
    assert first == [{"error": "broken"}, {"caption": 'a logo that reads "Bakery"', "text": "Bakery"}]
    assert gone.keys() == {"image", "error"}

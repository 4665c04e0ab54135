"""Charts, slides and pages whose titles are known. The `tuning` and `test` sets share no font, style or title."""

import base64
import io
import random
import textwrap
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
from matplotlib import font_manager
from playwright.sync_api import sync_playwright

PROSE = (
    "The committee met twice during the spring and agreed on a plan for the coming year. Costs rose a little, while "
    "the number of visitors stayed much the same. Several members asked for more time to study the figures. A second "
    "survey will follow in the autumn, and its results will be sent to everyone who took part."
)
POINTS = ["Costs fell in every quarter", "Two new teams joined", "Open questions remain", "Next review in May"]
LABELS = ["North", "South", "East", "West", "Online", "Other"]
COLOURS = [("#fff", "#111"), ("#14213d", "#fff"), ("#fdf6e3", "#586e75"), ("#222", "#fca311"), ("#e8f1f2", "#006494")]


class Style(NamedTuple):
    fonts: list[str]  # the names of their files, less the ending
    chart_styles: list[str]  # Matplotlib's
    slides: list[str]
    pages: list[tuple[str, str]]  # the kind, and the HTML
    subjects: list[str]
    endings: list[str]


SETS = {
    "tuning": Style(
        fonts=["LiberationSans-Regular", "LiberationSerif-Regular", "Lato-Regular", "OpenSans-Regular", "Inconsolata"],
        chart_styles=["default", "ggplot", "seaborn-v0_8", "dark_background"],
        slides=[
            "<h1 style='margin:40px 60px'>{title}</h1><ul style='margin:60px;font-size:1.4em'>{points}</ul>",
            "<center style='margin:190px 120px'><h1 style='font-size:3em'>{title}</h1>Annual meeting</center>",
        ],
        pages=[
            ("document", "<div style='margin:70px'><h2>{title}</h2><p>{prose}<h4>Background</h4><p>{prose}</div>"),
            (
                "screenshot",
                "<p style='padding:14px;word-spacing:30px'><b>Acme</b> Home Blog About</p><hr>"
                "<div style='margin:40px 160px'><h1>{title}</h1><small>Posted on 3 March</small><p>{prose}</div>",
            ),
        ],
        subjects=["Sales", "Monthly rainfall", "Energy use", "Customer growth", "Website traffic", "Q3 revenue"],
        endings=["by region", "in 2024", "and what comes next", "(per capita)", "", "across our five largest markets"],
    ),
    "test": Style(
        fonts=[
            "Carlito-Regular",
            "Caladea-Regular",
            "Cantarell-Regular",
            "Comfortaa-Regular",
            "Quicksand-Medium",
            "RobotoSlab-Regular",
            "Vollkorn-Regular",
        ],
        chart_styles=["bmh", "fivethirtyeight", "Solarize_Light2", "grayscale", "classic"],
        slides=[
            "<div style='background:#8a1c4a;color:#fff;padding:26px 50px;font-size:2.2em'>{title}</div>"
            "<ol style='margin:50px;font-size:1.5em;line-height:1.8'>{points}</ol><p align=right>7 &nbsp;",
            "<div style='display:flex;gap:50px;margin:150px 50px;align-items:center'>"
            "<h1 style='width:45%;font-size:2.6em'>{title}</h1><ul style='font-size:1.3em'>{points}</ul></div>",
            "<div style='margin:270px 70px 0;border-left:8px solid;padding-left:24px'>PART TWO"
            "<div style='font-size:2.8em'>{title}</div><i>Planning workshop</i></div>",
        ],
        pages=[
            (
                "document",
                "<div style='margin:50px'><small>Working paper 12</small><h2 align=center>{title}</h2>"
                "<p align=center>Office of Statistics<div style='columns:2;gap:36px'>{prose} {prose}</div></div>",
            ),
            (
                "screenshot",
                "<div style='display:flex'><div style='background:#8883;padding:30px;height:600px;line-height:2'>"
                "<b>Handbook</b><br>Overview<br>Install<br>Reports<br>Contact</div><div style='margin:24px 50px'>"
                "Docs / Reports<h1 style='font-weight:400'>{title}</h1>{prose}<h2>Method</h2>{points}</div></div>",
            ),
        ],
        subjects=["Library visits", "Median house prices", "CO2 emissions", "Bicycle journeys", "Staff turnover"],
        endings=["2019-2023", "per 1,000 people", "after the merger", "", "vs. last year", "in towns, cities & farms"],
    ),
}


class Picture(NamedTuple):
    form: str  # chart, slide or page
    kind: str  # what a model should call it
    title: str | None
    content: bytes


def render(name: str, fonts: Path, count: int, titled: bool = True) -> Iterator[Picture]:
    """Charts, slides and pages in turn. `fonts` is a folder with the set's fonts somewhere below it."""
    style, chance = SETS[name], random.Random(f"{name} {titled}")
    files = [next(fonts.rglob(f"{font}.?tf")) for font in style.fonts]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path="/usr/bin/chromium").new_page()
        for index in range(count):
            words = f"{chance.choice(style.subjects)} {chance.choice(style.endings)}".strip()
            title = chance.choice([words, words, words.title(), words.upper()]) if titled else None
            form, font = ("chart", "slide", "page")[index % 3], chance.choice(files)
            if form == "chart":
                yield Picture(form, "chart", title, _chart(title, font, chance.choice(style.chart_styles), chance))
            else:
                kind, html = chance.choice(style.pages) if form == "page" else ("document", chance.choice(style.slides))
                yield Picture(form, kind, title, _screenshot(page, html, title, font, chance))


def _chart(title: str | None, font: Path, style: str, chance: random.Random) -> bytes:
    font_manager.fontManager.addfont(font)
    with plt.style.context([style, {"font.family": font_manager.FontProperties(fname=font).get_name()}]):
        figure, axes = plt.subplots(figsize=chance.choice([(6.4, 4.8), (8, 4.5), (6, 6)]), layout="constrained")
        values = [chance.randint(5, 90) for _ in LABELS]
        shape = chance.choice(["bar", "barh", "plot", "pie"])
        if shape == "pie":
            axes.pie(values, labels=LABELS, autopct="%d%%")
        else:
            getattr(axes, shape)(LABELS, values, label="This year")
            axes.set(xlabel="Area of the country", ylabel="Total")
            axes.legend()
        if title:
            axes.set_title(textwrap.fill(title, 36), loc=chance.choice(["center", "center", "left"]))  # type: ignore[arg-type]
        content = io.BytesIO()
        figure.savefig(content, format=chance.choice(["png", "jpeg"]), dpi=chance.choice([80, 100, 130]))
    plt.close(figure)
    return content.getvalue()


def _screenshot(page: Any, html: str, title: str | None, font: Path, chance: random.Random) -> bytes:
    ground, ink = chance.choice(COLOURS)
    body = html.format(title=escape(title or ""), prose=PROSE, points="".join(f"<li>{each}" for each in POINTS))
    source = f"data:font/ttf;base64,{base64.b64encode(font.read_bytes()).decode()}"
    page.set_viewport_size({"width": 960, "height": 540})
    page.set_content(
        f"<style>@font-face{{font-family:own;src:url({source})}}"
        f"body{{margin:0;font:{chance.randint(14, 18)}px own;background:{ground};color:{ink}}}</style>{body}"
    )
    page.evaluate("document.fonts.ready")
    return page.screenshot(type=chance.choice(["png", "jpeg"]))

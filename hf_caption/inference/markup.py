"""A caption as HTML, with its boxes in colour."""

from html import escape
from itertools import islice
from typing import Any

BOX_STYLE = (
    ".NP,.VP,.CP{padding:1px 4px;border-radius:4px;color:#111!important}"
    ".NP{background:#cfe5ff}.VP{background:#ffdfba}.CP{background:#e3e3e3}"
)
LEGEND = (
    '<p><span class="NP">NP: noun phrase</span> <span class="VP">VP: verb phrase</span> '
    '<span class="CP">CP: connecting words</span></p>'
)


def caption_html(row: dict[str, Any]) -> str:
    if "boxes" not in row:
        return escape(row["caption"])
    words, boxes = iter(row["caption"].split()), (box.split(":") for box in row["boxes"].split())
    return " ".join(
        f'<span class="{kind}" title="{kind}">{escape(" ".join(islice(words, int(length))))}</span>'
        for kind, length in boxes
    )

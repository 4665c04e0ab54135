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
    """Words that follow the last box, such as a quoted title, have no colour."""
    words, spans = iter(row["caption"].split()), []
    for kind, length in (box.split(":") for box in row.get("boxes", "").split()):
        if text := " ".join(islice(words, int(length))):
            spans.append(f'<span class="{kind}" title="{kind}">{escape(text)}</span>')
    return " ".join([*spans, *map(escape, words)])

"""One self-contained HTML page of a split's photos, captions, boxes and references."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from itertools import islice
from pathlib import Path
from typing import Any

from datasets import Dataset, Image

from ..files import atomically
from ..inference.markup import BOX_STYLE, LEGEND, caption_html
from ..models.images import open_image

_MOST = 1000  # photos on a page
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><title>hf-caption report</title><style>
body{font:15px/1.4 system-ui,sans-serif;margin:2em}
main{display:grid;grid-template-columns:repeat(auto-fill,minmax(280px,1fr));gap:1.5em}
figure{margin:0}img{height:200px;max-width:100%;object-fit:contain}p{margin:.3em 0}
ul,small{color:#555;font-size:13px}ul{margin:.3em 0;padding-left:1.2em}</style>
"""


def _thumbnail(source: Any) -> str:
    image, buffer = open_image(source), io.BytesIO()
    image.thumbnail((280, 200))
    image.save(buffer, "JPEG")
    return base64.b64encode(buffer.getvalue()).decode()


def write_report(
    path: Path, split: Dataset, found: Sequence[dict[str, Any]], ciders: Iterable[float], scores: dict[str, Any]
) -> None:
    summary = ", ".join(f"{name} {value:.1f}" for name, value in scores.items() if isinstance(value, float))
    shown = zip(split.cast_column("image", Image(decode=False)), found, ciders, strict=True)
    with atomically(path) as scratch, scratch.open("w", encoding="utf-8") as page:
        page.write(f"{_HEAD}<style>{BOX_STYLE}</style>")
        page.write(f"<h1>{min(len(found), _MOST):,} of {len(found):,} images</h1><p>{summary}</p>")
        if "boxes" in found[0]:
            page.write(LEGEND)
        page.write("<main>\n")
        for image, row, cider in islice(shown, _MOST):
            references = "".join(f"<li>{escape(text)}</li>" for text in image["captions"])
            page.write(
                f'<figure><img alt="" src="data:image/jpeg;base64,{_thumbnail(image["image"])}"><figcaption>'
                f"<p>{caption_html(row)}</p><small>{escape(str(image['image_id']))}, CIDEr {cider:.0f}</small>"
                f"<ul>{references}</ul></figcaption></figure>\n"
            )
        page.write("</main></html>\n")

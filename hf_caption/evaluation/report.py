"""One self-contained HTML page of a split's photos, captions, boxes, and references or labels."""

import base64
import io
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from itertools import islice
from pathlib import Path
from typing import Any

from ..core.markup import BOX_STYLE, LEGEND, caption_html
from ..core.pictures.images import ImageError, open_image
from ..files import atomically

_MOST = 1000  # photos on a page
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><title>hf-caption report</title><style>
body{font:15px/1.4 system-ui,sans-serif;margin:2em}
main{display:grid;grid-template-columns:repeat(auto-fill,minmax(280px,1fr));gap:1.5em}
figure{margin:0}img{height:200px;max-width:100%;object-fit:contain}p{margin:.3em 0}
ul,small{color:#555;font-size:13px}ul{margin:.3em 0;padding-left:1.2em}</style>
"""


def _thumbnail(source: Any) -> str:
    """A photo can be broken and still have a caption, if that came from region features."""
    try:
        image, buffer = open_image(source, for_size=280), io.BytesIO()
    except ImageError:
        return ""
    image.thumbnail((280, 200))
    image.save(buffer, "JPEG")
    return base64.b64encode(buffer.getvalue()).decode()


def _summary(scores: dict[str, Any]) -> Iterator[str]:
    for name, value in scores.items():
        if isinstance(value, float):
            bounds = scores.get("intervals", {}).get(name)
            yield f"{name} {value:.1f}" + (" [{:.1f}, {:.1f}]".format(*bounds) if bounds else "")


def _figure(truth: dict[str, Any], row: dict[str, Any], verdict: str) -> str:
    lines = truth.get("captions") or [f"{key}: {', '.join(truth[key])}" for key in ("names", "kinds") if truth[key]]
    return (
        f'<figure><img alt="" src="data:image/jpeg;base64,{_thumbnail(truth["image"])}"><figcaption>'
        f"<p>{caption_html(row)}</p><small>{escape(str(truth['image_id']))}, {escape(verdict)}</small>"
        f"<ul>{''.join(f'<li>{escape(line)}</li>' for line in lines)}</ul></figcaption></figure>\n"
    )


def write_report(
    path: Path,
    truths: Sequence[dict[str, Any]],
    found: Sequence[dict[str, Any]],
    verdicts: Iterable[str],
    scores: dict[str, Any],
) -> None:
    with atomically(path) as scratch, scratch.open("w", encoding="utf-8") as page:
        page.write(f"{_HEAD}<style>{BOX_STYLE}</style>")
        page.write(f"<h1>{min(len(found), _MOST):,} of {len(found):,} images</h1><p>{', '.join(_summary(scores))}</p>")
        if "boxes" in found[0]:
            page.write(LEGEND)
        page.write("<main>\n")
        page.writelines(islice(map(_figure, truths, found, verdicts), _MOST))
        page.write("</main></html>\n")

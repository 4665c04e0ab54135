"""The demo: a Gradio page on the loopback address."""

import base64
import functools
import io
import os
import time
from html import escape
from importlib.util import find_spec
from typing import Any

from PIL import Image

from ..files import PathLike
from ..inference.captioner import Captioner, Row
from ..inference.markup import BOX_STYLE, LEGEND, caption_html
from ..inference.names import parse_names, supports
from ..models.errors import InputError
from ..models.images import open_image
from .server import check_port

_MODES = {"na": "NA: all boxes at once", "sa": "SA: a box at a time"}
_KEYWORDS = 5
_PHOTO_SIZE = 1024
_EMPTY = "<p>Drop in a photo.</p>"
_HINT = (
    "<p>NP is a noun phrase, VP a verb phrase and CP connecting words, each with its number of words: "
    '<code>NP:3 VP:2 CP:1 NP:2</code>. Pin words as in <code>NP:"a red bus" VP:2</code>. '
    "Leave it empty to let the model choose.</p>"
)
_STYLE = BOX_STYLE + (
    ".caption{font-size:1.4em;line-height:1.8;margin:.2em 0 .6em}"
    ".photo{max-height:420px;max-width:100%;margin:auto}"
    ".keyword{border:1px solid #888;border-radius:1em;padding:1px 8px;white-space:nowrap}"
    ".review,[role=alert]{border-left:4px solid #c2410c;padding-left:8px}"
)
# These run in the browser, where they see what the user has typed since the request was sent.
_CLEAR = "() => ''"
_KEEP_EDIT = "(found, typed) => typed.trim() ? typed : found"
_CLEAR_UNLESS_EDITED = "(found, typed) => typed === found ? '' : typed"


class _Demo:
    """What the page does, apart from its layout."""

    def __init__(self, model: PathLike | None, device: str | None) -> None:
        self._captioner = functools.lru_cache(2)(lambda names: Captioner(model, names=names or None, device=device))
        captioner = self._captioner(())
        self.has_names = supports(captioner, keywords=1)
        self.modes = [mode for mode in _MODES if supports(captioner, mode=mode)]

    def upload(self, path: str, names: str) -> tuple[Image.Image | None, str, str, str]:
        """The photo, its preview, the captions and their boxes. Gradio never opens the file, so every fault is ours."""
        try:
            photo = open_image(path, for_size=_PHOTO_SIZE // 2)
        except InputError as error:
            return None, "", _alert(str(error).replace(path, os.path.basename(path))), ""
        photo.thumbnail((_PHOTO_SIZE, _PHOTO_SIZE))
        return photo, _preview(photo), *self._captions(photo, "", names)

    def fill(self, photo: Image.Image | None, boxes: str, names: str) -> tuple[str, str]:
        return (_EMPTY, "") if photo is None else self._captions(photo, boxes, names)

    def _captions(self, photo: Image.Image, boxes: str, names: str) -> tuple[str, str]:
        options: dict[str, Any] = {
            "details": True,
            "keywords": _KEYWORDS * self.has_names,
            "boxes": boxes.strip() or None,
        }
        parts, rows = [], []
        try:
            captioner = self._captioner(tuple(parse_names(names, "your names")))
            for mode in self.modes or [""]:
                start = time.perf_counter()
                rows += captioner([photo], mode=mode or None, **options)
                taken = 1000 * (time.perf_counter() - start)
                parts.append(f"<p><b>{_MODES.get(mode, 'Caption')}</b>, {taken:.0f} ms from photo to text</p>")
                parts.append(f'<p class="caption">{caption_html(rows[-1])}</p>{_verdict(rows[-1])}')
        except InputError as error:
            return _alert(str(error)), ""
        legend = LEGEND if "boxes" in rows[0] else ""
        return "".join(parts) + legend + _keywords(rows[0]), rows[0].get("boxes", "")


def _alert(message: str) -> str:
    return f'<p role="alert">{escape(message)}</p>'


def _preview(photo: Image.Image) -> str:
    jpeg = io.BytesIO()
    photo.save(jpeg, "JPEG", quality=85)
    encoded = base64.b64encode(jpeg.getvalue()).decode()
    return f'<img class="photo" alt="Your photo" src="data:image/jpeg;base64,{encoded}">'


def _verdict(row: Row) -> str:
    if "trust" not in row:
        return ""
    if row["review"]:
        return f'<p class="review">Trust {row["trust"]:.2f}: a person should review this caption.</p>'
    return f"<p>Trust {row['trust']:.2f}: no review needed.</p>"


def _keywords(row: Row) -> str:
    if "keywords" not in row:
        return ""
    words = " ".join(f'<span class="keyword">{escape(word)}</span>' for word in row["keywords"])
    return f"<p><b>Keywords</b> {words or 'none'}</p><p><b>Kind</b> {escape(row.get('kind', 'unknown'))}</p>"


def _page(logic: _Demo) -> Any:
    import gradio as gr

    with gr.Blocks(title="hf-caption", analytics_enabled=False, delete_cache=(3600, 3600)) as page:
        gr.Markdown("# hf-caption")
        photo, found = gr.State(), gr.Textbox(visible="hidden")
        with gr.Row():
            with gr.Column():
                file = gr.File(label="Photo", height=170)
                preview = gr.HTML()
            with gr.Column():
                result = gr.HTML(_EMPTY)
                boxes = gr.Textbox(label="Boxes", max_lines=1, visible=bool(logic.modes))
                gr.HTML(_HINT, visible=bool(logic.modes))
                names = gr.Textbox(label="Your own names of things, one a line", lines=2, visible=logic.has_names)
                label = "Fill these boxes" if logic.modes else "Caption again"
                fill = gr.Button(label, variant="primary", visible=bool(logic.modes) or logic.has_names)
        file.upload(None, None, boxes, js=_CLEAR)
        names.input(None, [found, boxes], boxes, js=_CLEAR_UNLESS_EDITED)  # a new name may need other boxes
        uploaded = file.upload(  # the drop zone is emptied, so that it takes the next photo
            lambda path, text: (None, *logic.upload(path, text or "")),
            [file, names],
            [file, photo, preview, result, found],
        )
        filled = gr.on(
            [fill.click, boxes.submit],
            lambda image, typed, text: logic.fill(image, typed or "", text or ""),
            [photo, boxes, names],
            [result, found],
            trigger_mode="always_last",
        )
        for event in (uploaded, filled):
            event.then(None, [found, boxes], boxes, js=_KEEP_EDIT)
    return page


def demo(*, model: PathLike | None = None, port: int | None = None, device: str | None = None) -> None:
    """Serve the page at 127.0.0.1 until interrupted."""
    if find_spec("gradio") is None:
        raise ImportError("The demo needs Gradio. In your clone of hf-caption, run: pip install '.[demo]'")
    import gradio as gr

    check_port(port)
    page = _page(_Demo(model, device))
    _, url, _ = page.launch(
        server_name="127.0.0.1",
        server_port=port,
        share=False,
        quiet=True,
        prevent_thread_lock=True,
        ssr_mode=False,
        css=_STYLE,
        theme=gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["monospace"]),  # none from the web
        footer_links=[],
    )
    print(url, flush=True)
    page.block_thread()

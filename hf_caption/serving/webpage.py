"""The demo: a Gradio page on the loopback address."""

import base64
import functools
import io
import os
import time
from dataclasses import dataclass
from html import escape
from importlib.util import find_spec
from typing import Any

from PIL import Image

from ..core.errors import InputError
from ..core.markup import BOX_STYLE, LEGEND, caption_html
from ..core.pictures.images import open_image
from ..files import PathLike
from ..hub.folders import read_settings
from ..inference.captioner import Captioner, Row
from ..inference.names import parse_names, supports
from .server import check_port

_MODES = {"na": "NA: all boxes at once", "sa": "SA: a box at a time"}
_KEYWORDS = 5
_PHOTO_SIZE = 1024
_EMPTY = "<p>Drop in a photo.</p>"
_WAITING = "<p>Writing the caption.</p>"
_HINT = (
    "<p>NP is a noun phrase, VP a verb phrase and CP connecting words, each with its number of words: "
    '<code>NP:3 VP:2 CP:1 NP:2</code>. Pin words as in <code>NP:"a red bus" VP:2</code>. '
    "Leave it empty to let the model choose.</p>"
)
_STYLE = BOX_STYLE + (
    ".caption{font-size:1.4em;line-height:1.8;margin:.2em 0 .6em}"
    ".photo{max-height:420px;max-width:100%;margin:auto}"
    ".keyword,.phrase{border:1px solid #888;border-radius:1em;padding:1px 8px;display:inline-block;margin:2px 0}"
    ".review,[role=alert]{border-left:4px solid #c2410c;padding-left:8px}"
    "@media(max-width:760px){.photo{max-height:25vh}.caption{font-size:1.15em}}"
)
_BUTTON_COLOURS = {"": "#c2410c", "_dark": "#c2410c", "_hover": "#9a3412", "_hover_dark": "#9a3412"}
# This runs in the browser, where it sees what the user has typed since the request was sent.
_SHOW_ANSWER = """(chosen, offered, typed) => {
    requestAnimationFrame(() => document.querySelector('.caption,[role=alert]')?.scrollIntoView({block: 'nearest'}));
    return typed.trim() && typed !== offered ? [offered, typed] : [chosen, chosen];
}"""


@dataclass
class _Visit:
    """A browser tab's latest photo. Its number tells the requests for an earlier one."""

    photo: Image.Image | None = None
    number: int = 0


class _Demo:
    """What the page does, apart from its layout."""

    def __init__(self, model: PathLike | None, device: str | None) -> None:
        self._captioner = functools.lru_cache(2)(lambda names: Captioner(model, names=names or None, device=device))
        captioner = self._captioner(())
        self.has_names = supports(captioner, keywords=1)
        self.has_switches = supports(captioner, detail="brief")
        default = read_settings(captioner.folder / "generation_config.json").get("mode")
        modes = sorted(_MODES, key=lambda mode: mode != default)  # the first gives the keywords and the boxes
        self.modes = [mode for mode in modes if supports(captioner, mode=mode)]

    def upload(self, visit: _Visit, path: str) -> tuple[str, str]:
        """The preview, and what stands for the answer. Gradio never opens the file, so every fault is ours."""
        visit.photo = None
        visit.number += 1
        try:
            photo = open_image(path, for_size=_PHOTO_SIZE // 2)
        except InputError as error:
            return "", _alert(str(error).replace(path, os.path.basename(path)))
        photo.thumbnail((_PHOTO_SIZE, _PHOTO_SIZE))
        visit.photo = photo
        return _preview(photo), _WAITING

    def captions(
        self, photo: Image.Image, boxes: str | None, names: str, detail: str, without: str, neutral: bool
    ) -> tuple[str, str | None]:
        """The answer, and the boxes if the model chose them."""
        options: dict[str, Any] = {"details": True, "keywords": _KEYWORDS * self.has_names, "boxes": boxes}
        parts, rows = [], []
        try:
            if self.has_switches:
                words = parse_names(without.replace(",", "\n"), "the words to leave out")
                options |= {"detail": detail, "without": words or None, "neutral": neutral}
            captioner = self._captioner(tuple(parse_names(names, "your names")))
            for mode in self.modes or [""]:
                start = time.perf_counter()
                (row,) = captioner([photo], mode=mode or None, **options)
                taken = 1000 * (time.perf_counter() - start)
                parts.append(f"<p><b>{_MODES.get(mode, 'Caption')}</b>, {taken:.0f} ms from photo to text</p>")
                parts.append(f'<p class="caption">{caption_html(row)}</p>{_phrases(row)}{_verdict(row)}')
                rows.append(row)
        except InputError as error:
            return _alert(str(error)), None
        legend = LEGEND if rows[0].get("boxes") else ""
        return "".join(parts) + legend + _keywords(rows[0]), None if boxes else rows[0].get("boxes", "")


def _alert(message: str) -> str:
    return f'<p role="alert">{escape(message)}</p>'


def _preview(photo: Image.Image) -> str:
    jpeg = io.BytesIO()
    photo.save(jpeg, "JPEG", quality=85)
    encoded = base64.b64encode(jpeg.getvalue()).decode()
    return f'<img class="photo" alt="Your photo" src="data:image/jpeg;base64,{encoded}">'


def _phrases(row: Row) -> str:
    phrases = " ".join(
        f'<span class="phrase">{escape(phrase["text"])} <b>{phrase["trust"]:.2f}</b></span>'
        for phrase in row.get("phrases", ())
    )
    return phrases and f"<p>Each phrase's trust: {phrases}</p>"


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

    def upload(visit: _Visit, path: str) -> tuple[Any, ...]:
        """The drop zone is emptied, so that it takes the next photo, and so are the last one's boxes."""
        return *logic.upload(visit, path), str(visit.number), None, "", "", ""

    def answer(visit: _Visit, number: str, offered: str, typed: str, *settings: Any) -> Any:
        """The model's own boxes do not steer: they describe its caption, and may give other words if filled again."""
        if (photo := visit.photo) is None or number != str(visit.number):
            return gr.skip()
        is_edited = typed.split() not in ([], offered.split())
        html, chosen = logic.captions(photo, typed if is_edited else None, *settings)
        return (html, gr.skip() if chosen is None else chosen) if visit.photo is photo else gr.skip()

    with gr.Blocks(title="hf-caption", analytics_enabled=False, delete_cache=(3600, 3600)) as page:
        gr.Markdown("# hf-caption")
        visit = gr.State(_Visit())
        # The photo's number, the boxes that the model last chose, and those that were last put in the user's field.
        number, chosen, offered = (gr.Textbox("", visible="hidden") for _ in range(3))
        with gr.Row():
            with gr.Column():
                file = gr.File(label="Photo", height=170)
                preview = gr.HTML()
            with gr.Column():
                result = gr.HTML(_EMPTY)
                with gr.Group(visible=logic.has_switches):
                    detail = gr.Radio(["brief", "normal", "full"], value="normal", label="Detail")
                    neutral = gr.Checkbox(label="Neutral: no guess at gender")
                    without = gr.Textbox("", label="Words to leave out", placeholder="dog, selfie", max_lines=1)
                boxes = gr.Textbox("", label="Boxes", max_lines=1, visible=bool(logic.modes))
                gr.HTML(_HINT, visible=bool(logic.modes))
                names = gr.Textbox("", label="Your own names of things, one a line", lines=2, visible=logic.has_names)
                label = "Fill these boxes" if logic.modes else "Caption again"
                fill = gr.Button(label, variant="primary", visible=bool(logic.modes) or logic.has_names)
        outputs = [preview, result, number, file, chosen, offered, boxes]
        file.upload(upload, [visit, file], outputs, trigger_mode="multiple", show_progress_on=preview)
        answered = gr.on(
            [number.change, fill.click, boxes.submit, detail.change, neutral.change, without.submit],
            answer,
            [visit, number, offered, boxes, names, detail, without, neutral],
            [result, chosen],
            trigger_mode="always_last",
        )
        answered.then(None, [chosen, offered, boxes], [offered, boxes], js=_SHOW_ANSWER)
    return page


def demo(*, model: PathLike | None = None, port: int | None = None, device: str | None = None) -> None:
    """Serve the page at 127.0.0.1 until interrupted."""
    if find_spec("gradio") is None:
        raise ImportError("The demo needs Gradio. In your clone of hf-caption, run: pip install '.[demo]'")
    import gradio as gr
    from starlette.middleware import Middleware

    from .origins import OriginGuard

    check_port(port)
    theme = gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["monospace"])  # none from the web
    theme.set(**{f"button_primary_background_fill{state}": colour for state, colour in _BUTTON_COLOURS.items()})
    page = _page(_Demo(model, device))
    _, url, _ = page.launch(
        server_name="127.0.0.1",
        server_port=port,
        share=False,
        quiet=True,
        prevent_thread_lock=True,
        ssr_mode=False,
        css=_STYLE,
        theme=theme,
        app_kwargs={"middleware": [Middleware(OriginGuard)]},
        footer_links=[],
    )
    print(url, flush=True)
    page.block_thread()

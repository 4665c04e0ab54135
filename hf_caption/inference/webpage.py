"""The demo: a Gradio page on the loopback address."""

import time
from html import escape
from importlib.util import find_spec
from typing import Any

import torch

from ..files import PathLike
from ..hub.bundled import load_model
from ..models.modeling_base import CaptionModel
from ..models.pipeline import describe
from ..models.processing import CaptionProcessor
from .markup import BOX_STYLE, LEGEND, caption_html

_LABELS = {"na": "NA: all boxes at once", "sa": "SA: a box at a time"}
_STYLE = BOX_STYLE + ".caption{font-size:1.4em;line-height:1.8;margin:.2em 0 1em}"


@torch.inference_mode()
def _compare(model: CaptionModel, processor: CaptionProcessor, image: Any, boxes: str) -> tuple[str, str]:
    """The HTML of each way's caption and time, and the first caption's boxes."""
    ways = {_LABELS[mode]: {"mode": mode} for mode in getattr(model.config, "fill_modes", ())} or {"Caption": {}}
    options = {label: model.check_arguments(**way, boxes=boxes.strip() or None) for label, way in ways.items()}
    start = time.perf_counter()
    memory = model.encode(processor(images=image, return_tensors="pt")["pixel_values"])
    memory.states.cpu()  # waits for a GPU
    footer, parts, rows = f"<p>Reading the photo took {1000 * (time.perf_counter() - start):.0f} ms.</p>", [], []
    for label, each in options.items():
        model.decode(memory, each)  # or the first way would pay for fetching the weights
        start = time.perf_counter()
        rows.append(describe(model.decode(memory, each), processor, 1)[0][0])
        taken = 1000 * (time.perf_counter() - start)
        parts.append(f'<p><b>{label}</b>, {taken:.1f} ms</p><p class="caption">{caption_html(rows[-1])}</p>')
    return "".join(parts) + (LEGEND if "boxes" in rows[0] else "") + footer, rows[0].get("boxes", "")


def _page(model: CaptionModel, processor: CaptionProcessor) -> Any:
    import gradio as gr

    def show(image: str | None, boxes: str = "") -> tuple[str, str]:
        if image is None:
            return "<p>Drop in a photo.</p>", boxes
        try:
            html, found = _compare(model, processor, image, boxes)
        except ValueError as error:
            return f'<p role="alert">{escape(str(error))}</p>', boxes
        return html, boxes.strip() or found

    has_boxes = hasattr(model.config, "fill_modes")
    with gr.Blocks(title="hf-caption", analytics_enabled=False) as page:
        gr.Markdown("# hf-caption")
        with gr.Row():
            photo = gr.Image(type="filepath", image_mode=None, sources=["upload"], label="Photo", height=380)
            with gr.Column():
                result = gr.HTML("<p>Drop in a photo.</p>")
                hint = 'Such as NP:3 VP:2 NP:2, or NP:"a red bus" VP:2 NP:3 to pin words. Empty lets the model choose.'
                boxes = gr.Textbox(label="Boxes", info=hint, max_lines=1, visible=has_boxes)
                fill = gr.Button("Fill these boxes", variant="primary", visible=has_boxes)
        photo.change(show, [photo], [result, boxes])
        gr.on([fill.click, boxes.submit], show, [photo, boxes], [result, boxes])
    return page


def demo(*, model: PathLike | None = None, port: int | None = None) -> None:
    """Serve the page at 127.0.0.1 until interrupted."""
    if find_spec("gradio") is None:
        raise ImportError("The demo needs Gradio. In your clone of hf-caption, run: pip install '.[demo]'")
    import gradio as gr

    page = _page(*load_model(model))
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

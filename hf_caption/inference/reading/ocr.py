"""Find and recognise lines of writing, with the PP-OCR models that rapidocr's wheel carries.

The graphs are run here, and not by `RapidOCR`, which downloads a model that it misses and hides each letter's score.
"""

import functools
import math
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image

from ...core.errors import InputError
from ..sessions import Graph
from .layout import Line

GLANCE_PIXELS = 448 * 336  # enough to notice writing, in less time than a caption takes
MAX_LINES = 1000

_SHORT_SIDES = 480, 1080  # a picture is scaled to between these to find its lines
_MAX_PIXELS = 6_000_000  # a long page is scaled down further
_STRIDE = 32  # the detector's sides are multiples of this
_MARGIN = 16  # it misses letters that touch the edge
_LINE_HEIGHT = 48
_MAX_LINE_WIDTH = 4800
_GLANCED_LINES = 3
_LINES_OF_A_PAGE = 10


def is_installed() -> bool:
    return find_spec("rapidocr") is not None


def check_installed() -> None:
    if not is_installed():
        raise InputError("Reading text needs the ocr extra. In your clone of hf-caption, run: pip install '.[ocr]'")
    _graph("det"), _graph("rec")


def has_writing(picture: Image.Image, threads: int) -> bool:
    """A quick look at a reduced picture, which spares most photos the whole reading."""
    outlines = _detect(picture, _glance_scale(picture), threads)
    if len(outlines) >= _LINES_OF_A_PAGE:
        return True
    largest = sorted(outlines, key=lambda outline: -np.ptp(outline, axis=0).prod())[:_GLANCED_LINES]
    return any(_read(np.asarray(picture), outline, threads).proves_writing for outline in largest)


def read_lines(picture: Image.Image, threads: int, large_letters: bool = False) -> list[Line]:
    """All that looks like a line, sure or not. `large_letters`, as of a logo, hold together only in a small picture."""
    side = min(picture.size)
    scale = min(np.clip(side, *_SHORT_SIDES) / side, 2, math.sqrt(_MAX_PIXELS / (picture.width * picture.height)))
    outlines = _detect(picture, _glance_scale(picture) if large_letters else scale, threads)
    pixels = np.asarray(picture)
    lines = [_read(pixels, outline, threads) for outline in outlines]
    return [line for line in lines if line.text]


@functools.cache
def _graph(task: str) -> Graph:
    import rapidocr

    path = Path(rapidocr.__file__).parent / "models" / f"PP-OCRv6_{task}_small.onnx"
    if not path.is_file():
        raise InputError(f"rapidocr lacks {path.name}. In your clone of hf-caption, run: pip install '.[ocr]'")
    return Graph(path)


@functools.cache
def _alphabet(threads: int) -> list[str]:
    """The letter of each of the recogniser's classes. The first is CTC's blank."""
    letters = _graph("rec").session(threads).get_modelmeta().custom_metadata_map["character"]
    return ["", *letters.splitlines(), " "]


def _run(task: str, pixels: np.ndarray, threads: int) -> np.ndarray:
    """The models take blue, green and red, from -1 to 1."""
    values = np.ascontiguousarray(pixels.transpose(2, 0, 1)[None, ::-1], dtype=np.float32) / 127.5 - 1
    (output,) = _graph(task).run({"x": values}, threads).values()
    return output


def _glance_scale(picture: Image.Image) -> float:
    return min(1, math.sqrt(GLANCE_PIXELS / (picture.width * picture.height)))


def _detect(picture: Image.Image, scale: float, threads: int) -> list[np.ndarray]:
    """The four corners of each line in the picture's own pixels, clockwise from the top left."""
    from rapidocr.ch_ppocr_det.utils import DBPostProcess

    width, height = (max(1, round(side * scale)) for side in picture.size)
    pixels = np.asarray(picture.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=2))
    edge = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    rows, columns = (math.ceil((side + 2 * _MARGIN) / _STRIDE) * _STRIDE for side in (height, width))
    padded = np.full((rows, columns, 3), np.median(edge, axis=0), dtype=np.uint8)
    padded[_MARGIN : _MARGIN + height, _MARGIN : _MARGIN + width] = pixels

    to_outlines = DBPostProcess(box_thresh=0.5, max_candidates=MAX_LINES, unclip_ratio=1.6, use_dilation=True)
    outlines, _ = to_outlines(_run("det", padded, threads), (rows, columns))
    return [((outline - _MARGIN) / scale).astype(np.float32) for outline in outlines]


def _read(pixels: np.ndarray, outline: np.ndarray, threads: int) -> Line:
    from rapidocr.utils.process_img import get_rotate_crop_image

    crop = get_rotate_crop_image(pixels, outline)
    (left, top), (right, bottom) = outline.min(axis=0).tolist(), outline.max(axis=0).tolist()
    is_upright = bottom - top < 1.5 * (right - left)
    # rapidocr turns a tall crop to the left. It may run the other way, as an axis's label does, or be one letter.
    turns = [crop] if is_upright else [np.rot90(crop, quarters) for quarters in (0, 2, 3)]
    readings = [(*_recognise(turn, threads), turn) for turn in turns]
    text, scores, crop = max(readings, key=lambda reading: sum(score - 0.5 for score in reading[1]))
    return Line(text, scores, left, right, (top + bottom) / 2, _font_size(crop, text), is_upright)


def _recognise(crop: np.ndarray, threads: int) -> tuple[str, tuple[float, ...]]:
    """A line's text, and the probability of each letter but the spaces."""
    width = np.clip(round(_LINE_HEIGHT * crop.shape[1] / crop.shape[0]), _LINE_HEIGHT // 3, _MAX_LINE_WIDTH)
    strip = np.asarray(Image.fromarray(crop).resize((width, _LINE_HEIGHT), Image.Resampling.BICUBIC))
    strip = np.pad(strip, ((0, 0), (0, _LINE_HEIGHT // 2), (0, 0)), constant_values=128)  # as it was trained
    probabilities = _run("rec", strip, threads)[0]  # (steps, classes)

    classes = probabilities.argmax(axis=1)
    starts = np.flatnonzero(np.diff(classes, prepend=-1))  # a letter lasts one step or several
    letters = [_alphabet(threads)[index] for index in classes[starts]]
    scores = np.maximum.reduceat(probabilities.max(axis=1), starts).tolist()
    text = " ".join("".join(letters).split())
    return text, tuple(score for letter, score in zip(letters, scores, strict=True) if letter.strip())


def _font_size(crop: np.ndarray, text: str) -> float:
    """In pixels, from the height of the ink. The detector's boxes are too loose to tell a title from a label."""
    grey = np.asarray(Image.fromarray(crop).convert("L").resize((crop.shape[1], 100), Image.Resampling.BICUBIC))
    contrast = np.abs(grey - np.median(grey, axis=1, keepdims=True))  # a rule across the crop has none
    ink = contrast > 0.4 * contrast.max()
    ink[:, ink.mean(axis=0) > 0.9] = False  # a rule down the crop, such as an axis
    blank_rows = np.flatnonzero(~ink.any(axis=1))
    top = max(blank_rows[blank_rows < 50], default=-1)
    bottom = min(blank_rows[blank_rows > 50], default=100)
    height = len(crop) * float(bottom - top - 1) / 100

    rise = 0.53 if set(text) <= set("acegijmnopqrsuvwxyz .,:;-") else 0.74
    drop = 0.2 if set(text) & set("gjpqy()[]") else 0.12 if set(text) & set(",;Q") else 0
    return height / (rise + drop)

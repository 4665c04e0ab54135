"""Draw an SVG with resvg, which runs no script and has no network code. It is given no link to a file either."""

import io
import re
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import IO
from xml.etree import ElementTree

from PIL import Image, ImageFont

from ..errors import InputError

MAX_SVG_BYTES = 20_000_000
MAX_SVG_MEMORY = 1_000_000_000
MAX_SVG_SECONDS = 20
SVG_SIDE = 1024  # pixels along the longer side

_EMBEDDED_OR_INNER = re.compile(r"data:[\w/+;=-]*,|#[^/\\]*$")
_STOCK_TITLE = re.compile(  # what drawing programs call a picture that has no name
    r"(?i)(untitled|artboard|asset|layer|group|frame|slice|shape|page|image|icon|svg|copy|[\W\d_])*"
    r"|(created|generated) (with|by) .*|\S+\.svg|\S*_\S*"
)
# A few lines of filters can take any time and memory, so a process of its own draws them. It needs nothing of ours.
_RENDERER = """
import contextlib, sys
import resvg_py
side, memory, font_file, font = sys.argv[1:]
with contextlib.suppress(ImportError, ValueError):  # Windows and macOS have no such limit
    import resource
    resource.setrlimit(resource.RLIMIT_AS, (int(memory), int(memory)))
kinds = ("font", "serif", "sans_serif", "cursive", "fantasy", "monospace")
fonts = {f"{kind}_family": font for kind in kinds} | {"font_files": [font_file]}
text = sys.stdin.buffer.read().decode()
sys.stdout.buffer.write(resvg_py.svg_to_bytes(text, width=int(side), height=int(side), dpi=96, **fonts))
"""


def is_svg(stream: IO[bytes]) -> bool:
    """Whether it begins as XML does, in UTF-8 or UTF-16, and soon has an `svg` element."""
    stream.seek(0)
    if not stream.read(64).lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"<"):
        return False
    stream.seek(0)
    return re.search(rb"<(\w+:)?svg\b", stream.read(1 << 16).replace(b"\0", b"")) is not None


def _parsed(stream: IO[bytes]) -> ElementTree.Element:
    """Python's parser loads no external entity, and bounds the growth of inner ones."""
    stream.seek(0)
    if len(content := stream.read(MAX_SVG_BYTES + 1)) > MAX_SVG_BYTES:
        raise InputError(f"the limit for an SVG is {MAX_SVG_BYTES:,} bytes")
    try:
        root = ElementTree.fromstring(content.lstrip(b" \t\r\n"))
    except ElementTree.ParseError as error:
        raise InputError(f"it is not a whole SVG ({error})") from None
    if root.tag.rpartition("}")[2] != "svg":
        raise InputError("it is a document with an SVG inside, and not an image")
    return root


def title_in(stream: IO[bytes]) -> str | None:
    element = _parsed(stream).find("{*}title")
    title = "" if element is None else " ".join("".join(element.itertext()).split())
    return None if len(title) > 1000 or _STOCK_TITLE.fullmatch(title) else title


def _without_links(root: ElementTree.Element) -> bytes:
    """resvg would draw the pictures on this disk that the SVG names. A browser's `<img>` leaves them out too."""
    for element in root.iter():
        for name, value in list(element.attrib.items()):
            if name.rpartition("}")[2] == "href" and not _EMBEDDED_OR_INNER.match(value):
                del element.attrib[name]
    try:
        return ElementTree.tostring(root, encoding="utf-8")
    except RecursionError:
        raise InputError("its elements are nested deeper than the limit of about 900 levels") from None


def render_svg(stream: IO[bytes]) -> Image.Image:
    """Where a font is not installed, Pillow's own stands in, so that the words never vanish."""
    content = _without_links(_parsed(stream))
    if find_spec("resvg_py") is None:
        raise InputError("SVG needs its renderer: pip install resvg-py")
    font = ImageFont.load_default()
    assert isinstance(font, ImageFont.FreeTypeFont)
    with tempfile.TemporaryDirectory() as folder:
        font_file = Path(folder, "font.ttf")
        font_file.write_bytes(font.font_bytes)
        settings = map(str, (SVG_SIDE, MAX_SVG_MEMORY, font_file, font.getname()[0]))
        command = [sys.executable, "-P", "-c", _RENDERER, *settings]
        try:
            done = subprocess.run(command, input=content, capture_output=True, timeout=MAX_SVG_SECONDS)
        except subprocess.TimeoutExpired:
            raise InputError(f"drawing it takes longer than the limit of {MAX_SVG_SECONDS} seconds") from None
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200]
        raise InputError(f"it is not a valid SVG, or needs more than the limit of {MAX_SVG_MEMORY:,} bytes ({cause})")
    return Image.open(io.BytesIO(done.stdout), formats=["PNG"])

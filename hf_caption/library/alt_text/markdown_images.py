"""The images that have no alt text in Markdown and MDX, by pulldown-cmark, which gives each element's place.

It knows CommonMark. Other dialects are first rewritten as that, with every image left at its offset.
"""

import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, NamedTuple

import pyromark

from .html_images import Gap, Tags
from .templates import Masks, Span, filled, without_front_matter

_OPTIONS = pyromark.Options.ENABLE_TABLES | pyromark.Options.ENABLE_FOOTNOTES
_EMPTY_ALT = re.compile(r"!\[([ \t]*)\]")
_ATTRIBUTES = re.compile(r"\{[^{}\n]*\b(alt=|role=|aria-hidden)")  # as in ![](a.png){alt="A dog"}
_ADMONITION = re.compile(r"^([ \t]*)(?:!!!|\?\?\?|===)[ +!].", re.MULTILINE)
_HOLDS_MARKDOWN = re.compile(r"<(?=\w+\s[^<>]*\bmarkdown\b(?![-.]))")
_INDENT = re.compile(r"(?:\A|\n)(?:[ \t]*(?:[-*+]|\d+[.)]) +(?=```|~~~)|[ \t]+)")


class _Event(NamedTuple):
    name: str  # such as "Image", "/Image" or "Text"
    content: Any
    span: Span


def markdown_gaps(text: str, is_mdx: bool) -> list[Gap]:
    text = without_front_matter(text)
    common = _from_mdx(text) if is_mdx else _from_mkdocs(text)
    code = [event.span for event in _events(common) if event.name in ("Code", "CodeBlock")]
    prose = filled(text, ((span, "`") for span in code))
    masks = Masks(prose, is_mdx)
    prose = masks.hide(prose)
    events = list(_events(masks.hide(common)))

    if is_mdx:
        tags = Tags(prose.replace("\\<", "  "), masks, ("img", "image"))
    else:
        tags = Tags(_only_html(prose, events), masks)
    is_open = filled("1" * len(text), ((span, "0") for span in code + tags.closed))
    images = [gap for gap in _images(text, events, masks) if is_open[gap.start] == "1"]
    return sorted(images + tags.gaps)


def _from_mkdocs(text: str) -> str:
    """What is indented under `!!! note` or a tab is no code, as in a list's item. `<div markdown>` is no HTML block."""
    return _HOLDS_MARKDOWN.sub("x", _ADMONITION.sub(r"\1-   x", text))


def _from_mdx(text: str) -> str:
    """MDX has no indented code, so each indent moves to the end of the line before. Nor has it HTML blocks."""
    text = _INDENT.sub(lambda indent: "\n".rjust(len(indent[0])), text)
    return re.sub(r"(?<!\]\()(?<!\]: )<", "x", text)


def _events(text: str) -> Iterator[_Event]:
    offsets = list(accumulate((byte & 0xC0 != 0x80 for byte in text.encode()), initial=0))  # characters before a byte
    for event, place in pyromark.events_with_range(text, options=_OPTIONS):
        name, content = _opened(event)
        if name == "Start":
            name, content = _opened(content)
        elif name == "End":
            name = "/" + _opened(content)[0]
        yield _Event(name, content, (offsets[place["start"]], offsets[place["end"]]))


def _opened(variant: Any) -> tuple[str, Any]:
    """pyromark gives a name alone, or a dictionary of one name."""
    return (variant, None) if isinstance(variant, str) else next(iter(variant.items()))


def _only_html(text: str, events: list[_Event]) -> str:
    letters = [" "] * len(text)
    for name, content, (start, end) in events:
        if name in ("Html", "InlineHtml"):
            html = text[start:end]
            if html.count(">") > content.count(">"):  # a tag of several lines, in a quotation
                html = re.sub(r"(?<=\n)[ >]+(?=.)", lambda marks: " " * len(marks[0]), html)
            letters[start:end] = html
    return "".join(letters)


def _images(text: str, events: list[_Event], masks: Masks) -> Iterator[Gap]:
    depth = 0  # an image inside another is part of a person's alt text
    for name, content, (start, end) in events:
        depth += (name == "Image") - (name == "/Image")
        is_image = name == "Image" and depth == 1
        if is_image and (empty := _EMPTY_ALT.match(text, start)) and not _ATTRIBUTES.match(text, end):
            yield Gap(*empty.span(1), [masks.evaluate(content["dest_url"])], False)

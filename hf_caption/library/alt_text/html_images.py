"""The `<img>` tags that have no alt text, by Python's HTML parser."""

import re
from collections import Counter
from html.parser import HTMLParser
from typing import NamedTuple

from .templates import MASK, Masks, Span, without_front_matter

_CODE = ("code", "pre", "samp", "script", "style", "textarea", "title", "xmp")
_NAMES_ALT = re.compile(r"(?!data-).*\balt\b|aria-label|v-bind$")  # also as a framework binds it: :alt, [attr.alt]
_SRCSET = re.compile(r"([^\s,]\S*?)(?:,(?:\s|$)|\s[^,]*|$)")  # an address may hold commas


class Gap(NamedTuple):
    """The place in a page's text where an alt text belongs, and the addresses of its picture, the best first."""

    start: int
    end: int
    addresses: list[str]
    is_tag: bool
    base: str = ""  # the page's <base href>


def html_gaps(text: str) -> list[Gap]:
    text = without_front_matter(text)
    masks = Masks(text)
    return Tags(masks.hide(text), masks).gaps


class Tags(HTMLParser):
    """`gaps` are the images that lack an alt text. `closed` are the spans of tags and code, which hold no Markdown."""

    def __init__(self, text: str, masks: Masks, image_tags: tuple[str, ...] = ("img",)) -> None:
        super().__init__()
        self.gaps: list[Gap] = []
        self.closed: list[Span] = []
        self._masks, self._image_tags = masks, image_tags
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
        self._open_code: Counter[str] = Counter()
        self._code_start = 0
        self._sources: list[str] = []  # of the <picture> that is open
        self._base = ""
        self.feed(text)  # `close` would read an unfinished comment as tags
        if self._open_code.total():
            self.closed.append((self._code_start, len(text)))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        start = self._offset()
        self.closed.append((start, start + len(self.get_starttag_text() or "")))
        values = {name: self._masks.evaluate(value or "") for name, value in reversed(attrs)}  # the first counts
        if tag in _CODE:
            self._code_start = self._code_start if self._open_code.total() else start
            self._open_code[tag] += 1
        elif self._open_code.total():
            return
        elif tag == "base":
            self._base = self._base or values.get("href", "")
        elif tag == "source":
            self._sources += _addresses(values)
        elif tag in self._image_tags and _needs_alt(values) and (tag == "img" or "src" in values):
            place = start + len(f"<{tag}")
            self.gaps.append(Gap(place, place, _addresses(values) + self._sources, True, self._base))
        if tag == "picture" or tag in self._image_tags:
            self._sources = []

    def handle_endtag(self, tag: str) -> None:
        if tag in ("picture", "video", "audio"):
            self._sources = []
        elif self._open_code[tag]:
            self._open_code[tag] -= 1
            if not self._open_code.total():
                self.closed.append((self._code_start, self._offset()))

    def handle_comment(self, data: str) -> None:
        self.closed.append((self._offset(), self._offset() + len(data) + len("<!--")))

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        """As in a browser. Older Pythons raise an AssertionError for `<![unknown]>`."""
        return self.parse_bogus_comment(i)

    def _offset(self) -> int:
        line, column = self.getpos()
        return self._line_starts[line - 1] + column


def _needs_alt(values: dict[str, str]) -> bool:
    """Not if it has one, is marked as decoration, or gets attributes from a template, which may give it one."""
    is_decoration = values.get("role") in ("presentation", "none") or values.get("aria-hidden") == "true"
    return not is_decoration and not any(_NAMES_ALT.match(name) or MASK.search(name) for name in values)


def _addresses(values: dict[str, str]) -> list[str]:
    """Where a script loads the picture later, `src` is only a placeholder."""
    for prefix in ("data-", "data-lazy-", ""):
        addresses = [values.get(f"{prefix}src", "").strip(), *_SRCSET.findall(values.get(f"{prefix}srcset", ""))]
        if any(addresses):
            break
    return [address for address in addresses if address]

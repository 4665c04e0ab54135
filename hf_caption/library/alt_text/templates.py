"""Hide a page's template code from its parser. A mask is as long as what it hides, so every offset stays true."""

import re
from collections.abc import Iterable, Iterator

Span = tuple[int, int]

MASK = re.compile("([\U000f0000-\U000ffffd])\\1*")  # characters for private use
_UNKNOWN, _LAST = 0xF0000, 0xFFFFD

_CODE_TAGS = r"comment|highlight|codeblock|code"
_BLOCKS = {  # how each opens, and how it closes
    rf"\{{%-?\s*(?:{_CODE_TAGS})\b": rf"\{{%-?\s*end(?:{_CODE_TAGS})\s*-?%\}}",  # Liquid, Django
    rf"\{{\{{[<%]\s*(?:{_CODE_TAGS})\b": rf"\{{\{{[<%]\s*/\s*(?:{_CODE_TAGS})\s*[>%]\}}\}}",  # Hugo
    r"\{\{-?\s*/\*": r"\*/\s*-?\}\}",  # Go's comment
    r"\{\{!?--": r"--\}\}",  # Handlebars' and Blade's
    r"\{#(?!\w[^{}#\n]*\})": r"#\}",  # Jinja's, but not a heading's {#id}
    r"\{/\*": r"\*/\}",  # MDX's
    r"\{\{": r"\}\}",
    r"\{%": r"%\}",
    r"<\?": r"\?>",
    r"<%": r"%>",
}
_OPENING = re.compile("|".join(f"({opening})" for opening in _BLOCKS))
_CLOSINGS = [re.compile(closing) for closing in _BLOCKS.values()]
_FRONT_MATTER = re.compile(r"\A\n?(---|\+\+\+)[ \t\r]*\n(?=[ \t]*[\w#\"'\[]).*?\n\1[ \t\r]*$", re.DOTALL | re.MULTILINE)

_BRACES = re.compile(r"""\\.|["'][{}]["']|[{}]""")
_MODULE_CODE = re.compile(r"(?:\A\n?|\n[ \t\r]*\n)((?:import|export)\s.*(?:\n[ \t]*\S.*)*)")
_IMPORT = re.compile(r"""^import (\w+) from ["']([^"'\n]+)["']""", re.MULTILINE)

_QUOTED = r"""["']([^"']+)["']"""
_SITE = re.compile(r"\{\{-? ?(site\.(base)?url|base_url|\$?\.Site\.BaseURL) ?-?\}\}")
_FROM_ROOT = re.compile(
    rf"\{{\{{ ?{_QUOTED} ?\| ?(?:relative_url|absolute_url|relURL|absURL|url) ?\}}\}}"
    rf"|\{{% ?static {_QUOTED} ?%\}}|\{{ ?useBaseUrl\({_QUOTED}\) ?\}}"
)
_LITERAL = re.compile(rf"\{{ ?(?:require\()?{_QUOTED}(?:\)(?:\.default)?)? ?\}}")
_NAME = re.compile(r"\{ ?(\w+)(?:\.src)? ?\}")


def filled(text: str, fillings: Iterable[tuple[Span, str]]) -> str:
    """The text with each span full of its character."""
    letters = list(text)
    for (start, end), letter in fillings:
        letters[start:end] = letter * (end - start)
    return "".join(letters)


def without_front_matter(text: str) -> str:
    """A byte order mark goes too, and a lone carriage return ends a line."""
    text = re.sub("\\A\ufeff|\r(?!\n)", "\n", text)
    return _FRONT_MATTER.sub(lambda match: "\n" * len(match[0]), text)


class Masks:
    """The template code in `text`. What has a known value, such as `{{ site.baseurl }}`, gets a mask of its own."""

    def __init__(self, text: str, is_mdx: bool = False) -> None:
        self._imports = dict(_IMPORT.findall(text)) if is_mdx else {}
        self._letters: dict[str, str] = {}  # by value
        spans = _javascript(text) if is_mdx else _template_code(text)
        self._fillings = [((start, end), self._letter(text[start:end])) for start, end in spans]
        self._values = {letter: value for value, letter in self._letters.items()}

    def hide(self, text: str) -> str:
        return filled(text, self._fillings) if self._fillings else text

    def evaluate(self, address: str) -> str:
        """The address with the values that are known. The other masks stay."""
        value = MASK.sub(lambda mask: self._values.get(mask[1], mask[0]), address)
        return re.sub("^/+", "/", value) if MASK.match(address) else value

    def _letter(self, code: str) -> str:
        value = self._value(" ".join(code.split()))
        if value is None or _UNKNOWN + len(self._letters) >= _LAST:
            return chr(_UNKNOWN)
        return self._letters.setdefault(value, chr(_UNKNOWN + 1 + len(self._letters)))

    def _value(self, code: str) -> str | None:
        if _SITE.fullmatch(code):
            return "/"
        if match := _FROM_ROOT.fullmatch(code):
            path = "".join(match.groups(""))
            return path if "://" in path else f"/{path}"
        if match := _LITERAL.fullmatch(code):
            return match[1]
        return self._imports.get(match[1]) if (match := _NAME.fullmatch(code)) else None


def _template_code(text: str) -> Iterator[Span]:
    position, never_closed = 0, set()
    while opening := _OPENING.search(text, position):
        closer = _CLOSINGS[(opening.lastindex or 0) - 1]
        closing = None if closer in never_closed else closer.search(text, opening.end())
        position = (closing or opening).end()
        if closing:
            yield opening.start(), position
        else:
            never_closed.add(closer)


def _javascript(text: str) -> list[Span]:
    """MDX's outermost expressions in braces, and then its imports and exports."""
    spans: list[Span] = []
    starts: list[int] = []
    position = 0
    while brace := _BRACES.search(text, position):
        position = brace.end()
        if brace[0] == "{":
            starts.append(brace.start())
            if text.startswith("/*", position):
                position = text.find("*/", position) % (len(text) + 1)  # the end, if it is never closed
        elif brace[0] == "}" and starts:
            start = starts.pop()
            while spans and spans[-1][0] > start:
                spans.pop()
            spans.append((start, position))
    outside = filled(text, ((span, "x") for span in spans))
    return spans + [match.span(1) for match in _MODULE_CODE.finditer(outside)]

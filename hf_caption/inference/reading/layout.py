"""Lines of writing on a page: which are sure, the order in which they are read, and which of them are the title."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import fmean, median

PAGES = ("screenshot", "document", "chart")

_MAX_TITLE_LINES = 3
_MAX_TITLE_LETTERS = 120


@dataclass(frozen=True)
class Line:
    """Lengths are in pixels. `scores` holds the probability of each letter."""

    text: str
    scores: tuple[float, ...]
    left: float
    right: float
    middle: float  # from the top of the picture
    size: float  # of the font
    is_upright: bool = True

    @property
    def top(self) -> float:
        return self.middle - self.size / 2

    @property
    def bottom(self) -> float:
        return self.middle + self.size / 2

    @property
    def is_sure(self) -> bool:
        return any(map(str.isalnum, self.text)) and fmean(self.scores) >= 0.9

    @property
    def proves_writing(self) -> bool:
        """Windows, wheels and fences are read as "111" or "OO" with confidence, but not as three different letters."""
        letters = {letter for letter in self.text.lower() if letter.isalnum()}
        return len(letters) >= (3 if self.text.isascii() else 2) and fmean(self.scores) >= 0.95

    def is_level_with(self, other: "Line") -> bool:
        return abs(self.middle - other.middle) < min(self.size, other.size) / 2

    def is_as_large_as(self, other: "Line") -> bool:
        return 0.85 < self.size / other.size < 1 / 0.85


def page_text(lines: Sequence[Line]) -> str:
    """The sure lines from top to bottom, a column of prose at a time and a table by its rows."""
    rows: list[list[Line]] = []
    regions = [[line for line in lines if line.is_sure]]
    while regions:
        region = regions.pop()
        if halves := _columns(region) or _bands(region):
            regions += reversed(halves)
        else:
            rows += _rows(region)
    return "\n".join(" ".join(line.text for line in row) for row in rows)


def _rows(lines: Sequence[Line]) -> list[list[Line]]:
    rows: list[list[Line]] = []
    for line in sorted(lines, key=lambda line: line.middle):
        if rows and line.is_level_with(rows[-1][0]):
            rows[-1].append(line)
        else:
            rows.append([line])
    return [sorted(row, key=lambda line: line.left) for row in rows]


def _bands(lines: list[Line]) -> list[list[Line]]:
    """What is above the widest blank band, and what is below it."""
    lines = sorted(lines, key=lambda line: line.top)
    ends = accumulate((line.bottom for line in lines), max)
    gaps = [line.top - end for line, end in zip(lines[1:], ends, strict=False)]
    if max(gaps, default=0) <= 0:
        return []
    cut = gaps.index(max(gaps)) + 1
    return [lines[:cut], lines[cut:]]


def _columns(lines: list[Line]) -> list[list[Line]]:
    """What is to the left and to the right of the first gutter that is not a table's."""
    lines = sorted(lines, key=lambda line: line.left)
    ends = accumulate((line.right for line in lines), max)
    for cut, (line, end) in enumerate(zip(lines[1:], ends, strict=False), 1):
        if line.left > end and 2 <= cut <= len(lines) - 2:
            left, right = lines[:cut], lines[cut:]
            shares_rows = len(_rows(lines)) <= 1.2 * min(len(_rows(left)), len(_rows(right)))
            if _is_prose(right) and (_is_prose(left) or not shares_rows):
                return [left, right]
    return []


def _is_prose(lines: list[Line]) -> bool:
    return median(len(line.text) for line in lines) >= 20


def find_title(lines: Sequence[Line], width: int, height: int, kind: str) -> Line | None:
    """The words that stand out by their size or their place, as one line. `kind` is the picture's.

    Doubtful lines take part, so that a title that cannot be read is not replaced by the next best.
    """
    blocks = _blocks([line for line in lines if line.is_upright])
    worded = [block for block in blocks if any(map(_has_words, block))]
    anywhere = kind not in PAGES
    is_sparse = anywhere or (kind != "chart" and len(blocks) <= 4)  # as a slide that opens a talk is
    high = [block for block in worded if is_sparse or block[0].top < 0.55 * height]
    if not high:
        return None
    largest = max(_joined(block).size for block in high)
    block = next(block for block in high if _joined(block).size >= 0.9 * largest)
    title = _joined(block)
    if len(block) > _MAX_TITLE_LINES or len(title.text) > _MAX_TITLE_LETTERS:
        return None

    others = [line for other in blocks if other is not block for line in other]
    if anywhere or not others:
        return title
    if any(_is_rival(line, block[0]) for line in others):
        return None
    lead = title.size / median(line.size for line in others)
    is_first = all(line.middle > block[-1].middle + title.size / 2 for line in others if _has_words(line))
    is_centred = abs(title.left + title.right - width) < 0.15 * width and title.left > 0.1 * width
    if kind == "chart" and not is_first and " " not in title.text:
        return None  # a label
    is_in_corner = title.left > 0.6 * width or (title.left > 0.12 * width and title.right < 0.4 * width)
    if kind == "chart" and is_in_corner and lead < 1.35:
        return None  # a legend, which is set in from the axes
    if is_first and is_centred and len(block) == 1 and len(title.text.split()) >= 3:
        return title if lead >= 0.95 else None  # some chart styles make the title no larger than the labels
    return title if lead >= (1.1 if is_first else 1.35) else None


def _has_words(line: Line) -> bool:
    return sum(map(str.isalpha, line.text)) >= 2


def _is_rival(line: Line, heading: Line) -> bool:
    """Headings side by side belong to columns, panels or a legend, and none to the whole."""
    return _has_words(line) and line.is_level_with(heading) and line.is_as_large_as(heading)


def _blocks(lines: list[Line]) -> list[list[Line]]:
    """Paragraphs and headings, from the top: lines of one size that follow each other closely."""
    blocks: list[list[Line]] = []
    for line in (line for row in _rows(lines) for line in _close_gaps(row)):
        block = next((block for block in blocks if _continues(block[-1], line)), None)
        if block is None:
            blocks.append([line])
        else:
            block.append(line)
    return blocks


def _close_gaps(row: list[Line]) -> list[Line]:
    """The detector gives large writing a word at a time."""
    lines = row[:1]
    for line in row[1:]:
        last = lines[-1]
        if line.left - last.right < 0.6 * last.size and 0.7 < line.size / last.size < 1 / 0.7:
            lines[-1] = _joined([last, line])
        else:
            lines.append(line)
    return lines


def _continues(above: Line, line: Line) -> bool:
    is_below = line.left < above.right and above.left < line.right
    return is_below and line.is_as_large_as(above) and line.middle - above.middle < 1.7 * above.size


def _joined(lines: list[Line]) -> Line:
    return Line(
        text=" ".join(line.text for line in lines),
        scores=tuple(score for line in lines for score in line.scores),
        left=min(line.left for line in lines),
        right=max(line.right for line in lines),
        middle=lines[0].middle,
        size=fmean([line.size for line in lines], [len(line.text) for line in lines]),
    )

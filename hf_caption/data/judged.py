"""Tables of captions and keywords in which a judge has marked what is not true of the photo."""

import os
from collections.abc import Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

from ..files import PathLike
from .formats.text import read_columns

FALSE = "*"  # stands before a word or keyword that is not true


class Judged(NamedTuple):
    image: Path  # the photo, and later its features
    words: list[tuple[str, bool]]  # of a caption, each with whether it is true
    keywords: dict[str, bool]

    def labels_of(self, draft: Sequence[str]) -> dict[int, bool]:
        """By their places, the labels of the words that another caption shares with the one that was judged."""
        blocks = SequenceMatcher(None, [word for word, _ in self.words], draft, autojunk=False).get_matching_blocks()
        return {block.b + step: self.words[block.a + step][1] for block in blocks for step in range(block.size)}


def read_judged(path: PathLike, images: PathLike | None) -> list[Judged]:
    """A table with the columns `image`, `caption` and `keywords`, the last joined by `|`."""
    folder = Path(os.path.abspath(images or Path(path).parent))

    def marked(texts: list[str]) -> list[tuple[str, bool]]:
        return [(text.lstrip(FALSE), not text.startswith(FALSE)) for text in map(str.strip, texts) if text]

    return [
        Judged(
            folder / row["image"],
            marked(row.get("caption", "").lower().split()),
            dict(marked(row.get("keywords", "").split("|"))),
        )
        for row in read_columns(Path(path), "image")
        if row.get("image")
    ]

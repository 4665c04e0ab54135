"""Numbered sheets of photos for a judge, each with a text file of questions, and the judge's answers to them."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from hf_caption.core.pictures.images import open_image

COLUMNS, ROWS, SIDE = 4, 3, 300
_MARGIN = 26


def write_sheets(photos: Sequence[Path], questions: Sequence[str], folder: Path) -> None:
    """`sheet-N.png` shows 12 photos under their numbers, and `sheet-N.txt` has the question of each."""
    folder.mkdir(parents=True, exist_ok=True)
    for sheet, first in enumerate(range(0, len(photos), COLUMNS * ROWS)):
        numbers = range(first, min(first + COLUMNS * ROWS, len(photos)))
        picture = Image.new("RGB", (COLUMNS * (SIDE + 4), ROWS * (SIDE + _MARGIN)), "white")
        for number in numbers:
            row, column = divmod(number - first, COLUMNS)
            left, top = column * (SIDE + 4), row * (SIDE + _MARGIN)
            ImageDraw.Draw(picture).text((left, top), str(number), "black", ImageFont.load_default(22))
            picture.paste(open_image(photos[number]).resize((SIDE, SIDE)), (left, top + _MARGIN))
        picture.save(folder / f"sheet-{sheet}.png", compress_level=1)
        text = "".join(f"{number}: {questions[number]}\n" for number in numbers)
        (folder / f"sheet-{sheet}.txt").write_text(text, encoding="utf-8")


def read_answers(folder: Path) -> dict[int, tuple[list[str], list[str]]]:
    """From lines `NUMBER: a, b | c, d` in the files `answers*.txt`, the two lists of each photo."""
    answers = {}
    for path in sorted(folder.glob("answers*.txt")):
        for line in filter(str.strip, path.read_text(encoding="utf-8").splitlines()):
            number, _, text = line.partition(":")
            left, right = (
                [each.strip() for each in half.split(",") if each.strip()] for half in text.partition("|")[::2]
            )
            answers[int(number)] = left, right
    return answers

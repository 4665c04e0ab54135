"""Measure `--read-text`: how many titles are exact, how many photos get false text, and what it costs."""

import argparse
import os
import statistics
import time
from pathlib import Path
from typing import Any

from hf_caption import Captioner
from hf_caption.inference.inputs.listing import list_images
from hf_caption.inference.reading import add_text
from scripts.bench.rendered_pages import SETS, Picture, render
from scripts.studies.study import write_results

# Model-labelled: of the photos that got `text`, those in which there is writing. Any other counts as false.
WITH_WRITING = Path(__file__).with_name("photos_with_writing.txt")


def quoted_title(picture: Picture) -> str | None:
    """The picture's kind is given, so that the reading alone is measured."""
    caption = add_text(picture.content, {"caption": "it", "kind": picture.kind})["caption"]
    return None if caption == "it" else caption.removeprefix('it titled "').removesuffix('"')


def titles(pictures: list[Picture]) -> dict[str, Any]:
    misses = [
        {"form": picture.form, "title": picture.title, "quoted": quoted}
        for picture in pictures
        if (quoted := quoted_title(picture)) != picture.title
    ]
    return {"pictures": len(pictures), "right": len(pictures) - len(misses), "misses": misses}


def false_text(photos: list[str]) -> tuple[dict[str, Any], list[str]]:
    """Also the photos that got no text. Writing that was missed is not labelled, so they count as having none."""
    texts = {photo: add_text(photo, {"caption": "it", "kind": "photo"})["text"] for photo in photos}
    with_writing = set(WITH_WRITING.read_text().split())
    others = {Path(photo).name: text for photo, text in texts.items() if Path(photo).name not in with_writing}
    false = {name: text for name, text in others.items() if text}
    results = {"photos": len(photos), "with_writing": len(photos) - len(others), "false": false}
    return results | {"percent_false": 100 * len(false) / len(others)}, [each for each in photos if not texts[each]]


def cost(captioner: Captioner, images: list[Any], kind: str) -> dict[str, float]:
    """CPU time. Captioning and reading take turns on each image."""
    captioning, reading = [], []
    for image in [images[0], *images]:  # the first only warms up
        start = time.process_time()
        (row,) = captioner(image, details=True)
        middle = time.process_time()
        add_text(image, row | {"kind": kind})
        captioning.append(middle - start)
        reading.append(time.process_time() - middle)
    caption_ms, reading_ms = (1000 * statistics.fmean(times[1:]) for times in (captioning, reading))
    ratio = (caption_ms + reading_ms) / caption_ms
    return {"images": len(images), "caption_ms": caption_ms, "reading_ms": reading_ms, "times_as_long": ratio}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fonts", type=Path, default="/usr/share/fonts", help="holds the fonts of rendered_pages.py")
    parser.add_argument("--set", choices=SETS, default="test")
    parser.add_argument("--photos", required=True, help="a folder of varied photos, of which the first 500 are read")
    parser.add_argument("--full-size", required=True, help="a folder of full-size photos, for the cost")
    parser.add_argument("--output", type=Path, required=True)
    given = parser.parse_args()
    if os.environ.get("OMP_NUM_THREADS") != "1":
        parser.error("set OMP_NUM_THREADS=1, since idle threads add CPU time")

    pictures = list(render(given.set, given.fonts, 100))
    untitled = [picture for picture in render(given.set, given.fonts, 60, titled=False) if picture.form == "chart"]
    screenshots = [picture.content for picture in pictures if picture.kind == "screenshot"][:8]
    _, plain_photos = false_text(list_images([given.full_size]))
    captioner = Captioner()
    results = {
        "set": given.set,
        "titles": titles(pictures),
        "untitled_charts": titles(untitled),
        "false_text": false_text(list_images([given.photos])[:500])[0],
        "cost": {
            "photo_with_no_writing": cost(captioner, plain_photos, "photo"),
            "screenshot": cost(captioner, screenshots, "screenshot"),
        },
    }
    write_results(given.output, results)


if __name__ == "__main__":
    main()

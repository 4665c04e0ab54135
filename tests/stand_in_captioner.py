"""A captioner with no model. Its rows depend on the pixels alone, so they are the same on every processor."""

from pathlib import Path

import numpy as np

from hf_caption.core.pictures.images import open_image
from hf_caption.inference.batching import caption_batches

COLOURS = ["red", "green", "blue", "black", "white"]
THINGS = ["dog", "bus", "café", "kite", "cat", "boat", "horse"]


class StandInCaptioner:
    folder = Path("no model")

    def __init__(self, model=None, *, batch_size=8, **_):
        self.identity, self.batch_size = str(model), batch_size

    def check(self, **_):
        pass

    def batches(self, images, *, details=False, keywords=0, **_):
        def read(image):
            return np.asarray(open_image(image))

        def describe(pixels):
            return [[_row(int(each.sum()), keywords)] for each in pixels]

        return caption_batches(
            images, read, describe, lambda _: None, batch_size=self.batch_size, details=details, readers=1
        )


def _row(number, keywords):
    thing, trust = THINGS[number % 7], number % 97 / 100
    texts = [f"a {COLOURS[number % 5]} {thing}", "on the grass", "near a road"]
    row = {"caption": " ".join(texts), "confidence": 0.5, "boxes": "NP:3 NP:3 NP:3", "trust": trust}
    row |= {"review": trust < 0.5, "kind": "photo", "phrases": [{"text": text, "trust": trust} for text in texts]}
    return row | ({"keywords": [thing, "grass"][:keywords]} if keywords else {})

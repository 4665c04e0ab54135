"""Give a BoFiCap model the boxes of human captions, and measure how it follows them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hf_caption.data.features import batch_features, load_features
from hf_caption.data.splits import CachedSplit
from hf_caption.metrics.overlap import rouge_l
from hf_caption.models.integration.processing import split_words
from hf_caption.syntax.parsers import Parser
from hf_caption.syntax.trees import boxes_text, cut_boxes
from hf_caption.training.building import ModelAndProcessor

Boxes = list[tuple[str, int]]
_BATCH = 100


class Reference(NamedTuple):
    features: Path
    words: list[str]
    boxes: Boxes


def _boxes_of(captions: list[list[str]], parser: Parser, level: int) -> list[Boxes]:
    return [cut_boxes(tree, level, words) for tree, words in zip(parser.parse(captions), captions, strict=True)]


def fitting_references(captioner: ModelAndProcessor, splits: Sequence[CachedSplit], parser: Parser) -> list[Reference]:
    """Each image's first reference that is short enough for the model, unless it has too many boxes."""
    (model, processor), files, captions = captioner, [], []
    for split in splits:
        for file, texts in zip(split.features, split.captions, strict=True):
            all_words = (split_words(processor.tokenizer, text) for text in texts)
            if words := next((each for each in all_words if 0 < len(each) <= model.config.max_words), None):
                files.append(file)
                captions.append(words)
    references = map(Reference, files, captions, _boxes_of(captions, parser, model.config.box_level))
    return [each for each in references if len(each.boxes) <= model.config.max_boxes]


def _write(captioner: ModelAndProcessor, references: list[Reference], mode: str, steered: bool) -> list[list[str]]:
    (model, processor), written = captioner, []
    for start in range(0, len(references), _BATCH):
        batch = references[start : start + _BATCH]
        inputs = batch_features([load_features(each.features) for each in batch])
        ids = model.generate(**inputs, mode=mode, boxes=[boxes_text(each.boxes) for each in batch] if steered else None)
        written += [text.split() for text in processor.batch_decode(ids, skip_special_tokens=True)]
    return written


def steering_gains(captioner: ModelAndProcessor, references: list[Reference], mode: str) -> np.ndarray:
    """For each reference, the ROUGE-L against it that the caption gains from its boxes."""

    def overlaps(steered: bool) -> np.ndarray:
        pairs = zip(_write(captioner, references, mode, steered), references, strict=True)
        return np.array([100 * rouge_l(words, [reference.words]) for words, reference in pairs])

    return overlaps(steered=True) - overlaps(steered=False)


def obedience(captioner: ModelAndProcessor, references: list[Reference], parser: Parser, mode: str) -> dict[str, Any]:
    """Fill the boxes of each reference, then parse what the model wrote.

    A box's type agrees if most of its words fall in boxes of that type in the new parse.
    It agrees exactly if the new parse has a box of that type over just those words.
    """
    written = _write(captioner, references, mode, steered=True)
    by_type = exactly = 0
    for reference, found in zip(references, _boxes_of(written, parser, captioner[0].config.box_level), strict=True):
        places = [(kind, length, offset) for kind, length in found for offset in range(length)]
        start = 0
        for kind, length in reference.boxes:
            by_type += 2 * sum(place[0] == kind for place in places[start : start + length]) > length
            exactly += places[start] == (kind, length, 0)
            start += length
    total = sum(len(each.boxes) for each in references)
    right_length = sum(len(words) == len(each.words) for words, each in zip(written, references, strict=True))
    return {
        "captions": len(written),
        "boxes": total,
        "exact_length_rate": 100 * right_length / len(written),
        "type_agreement": 100 * by_type / total,
        "exact_agreement": 100 * exactly / total,
    }

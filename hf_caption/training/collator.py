"""From rows of images and captions to the batch that a model's `forward` takes."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ..core.chunks import box_starts
from ..core.errors import InputError
from ..core.tokens import EOS, PAD, UNK
from ..data.trees import Caption, parse_captions
from ..models.integration.processing import CaptionProcessor
from ..syntax.parsers import load_parser
from ..syntax.trees import Tree, cut_boxes

logger = logging.getLogger(__name__)

_CAPTION_COLUMNS = ("captions", "caption", "text")


class CaptionCollator:
    """Makes a training batch of rows that have an `image`, and `captions`, a `caption` or a `text`.

    The batch has `pixel_values`, `input_ids`, `attention_mask`, `labels`, and for BoFiCap `box_starts`.

    Args:
        processor: The model's processor.
        parser: Where BoFiCap's boxes come from: "spacy", "benepar", "chunks" (a rough rule) or a file of trees.
            "auto" is spaCy if it is installed.
        parser_model: The model of spaCy or benepar.
        captions_per_image: How many of each image's captions to draw at random.

    Example:

    ```python
    rows = load_captions("my-photos")["train"]
    loss = model(**CaptionCollator(processor)([rows[0], rows[1]])).loss
    ```
    """

    def __init__(
        self,
        processor: CaptionProcessor,
        parser: str = "auto",
        parser_model: str | None = None,
        captions_per_image: int = 1,
    ) -> None:
        self.processor, self.captions_per_image = processor, captions_per_image
        self.parser = None if processor.box_level is None else load_parser(parser, parser_model)
        self._ids: dict[str, int] = {}
        self._box_starts: dict[Caption, bytes] = {}

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, Tensor]:
        texts = [text for row in rows for text in self._draw(row)]
        self.processor.report_unknown(texts)
        batch = self.text_batch([tuple(self.processor.split(text)) for text in texts])
        return dict(self.processor(images=[row["image"] for row in rows], return_tensors="pt")) | batch

    def _draw(self, row: Mapping[str, Any]) -> list[str]:
        """With repeats only where the image has too few. torch draws them, since `Trainer` saves its state."""
        column = next((name for name in _CAPTION_COLUMNS if name in row), None)
        if column is None or "image" not in row:
            raise InputError(
                f"Each row needs an image and captions, and this one has {', '.join(row) or 'nothing'}. "
                "Under Trainer, set remove_unused_columns=False."
            )
        texts = [row[column]] if isinstance(row[column], str) else list(row[column])
        if not (texts := [text for text in texts if self.processor.split(text)]):
            raise InputError("A row has no caption with a word in it: leave out the row.")
        order = torch.randperm(len(texts)).tolist() * self.captions_per_image
        return [texts[index] for index in order[: self.captions_per_image]]

    def prepare(self, captions: Iterable[Caption]) -> None:
        """Parse a whole data set at once, through the store of trees, and say how many of its captions are cut."""
        distinct, limit = dict.fromkeys(captions), self.processor.max_words
        if limit is not None and (cut := sum(len(caption) > limit for caption in distinct)):
            logger.info(f"{cut:,} of {len(distinct):,} different captions are cut at {limit} words.")
        if self.parser is not None:
            self._keep_boxes(parse_captions(self.parser, (each for each in distinct if each not in self._box_starts)))

    def _keep_boxes(self, parsed: Iterable[tuple[Caption, Tree]]) -> None:
        assert self.processor.box_level is not None
        for caption, tree in parsed:
            boxes = cut_boxes(tree, self.processor.box_level, caption[: self.processor.max_words])
            self._box_starts[caption] = bytes(box_starts(boxes))

    def text_batch(self, captions: Sequence[Caption]) -> dict[str, Tensor]:
        """All of a batch but its images, from captions that are split into words."""
        if len(self._ids) != len(self.processor.tokenizer):
            self._ids = self.processor.tokenizer.get_vocab()
        rows = [self.processor.cut([*(self._ids.get(word, UNK) for word in caption), EOS]) for caption in captions]
        width = max(map(len, rows))
        input_ids = _padded(rows, width)
        mask = input_ids != PAD
        batch = {"input_ids": input_ids, "attention_mask": mask.long(), "labels": input_ids.masked_fill(~mask, -100)}
        if self.parser is not None:
            if new := [caption for caption in dict.fromkeys(captions) if caption not in self._box_starts]:
                self._keep_boxes(zip(new, self.parser.parse(new), strict=True))
            batch["box_starts"] = _padded([list(self._box_starts[caption]) for caption in captions], width)
        return batch


def _padded(rows: list[list[int]], width: int) -> Tensor:
    return torch.tensor([row + [0] * (width - len(row)) for row in rows])

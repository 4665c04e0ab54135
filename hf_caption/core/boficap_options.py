"""`generate`'s arguments for BoFiCap."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .box_syntax import parse_boxes
from .errors import InputError
from .options import Options, check_count
from .tokens import BOX_TYPES


def noise_shape(config: Any) -> tuple[int, int, int]:
    """Of a graph's input: for each box that it may bound, noise for the types and for the lengths."""
    return max(config.max_boxes, config.max_words + 1), 2, max(len(BOX_TYPES), config.max_words)


@dataclass(frozen=True, kw_only=True)
class BoFiCapOptions(Options):
    """What BoFiCap takes beside the options of every family.

    Args:
        mode: "na" fills all boxes in one pass, and "sa" a box at a time.
        boxes: The boxes to fill, such as `NP:"a red bus" VP:2 NP:3`, or a list with one text an image.
        length: The number of words. A model with a truth head gives fewer where more would make no sense.
        do_sample: Sample the boxes, at `temperature`. Their words are still the most likely ones.
        num_return_sequences: That many different captions an image, from sampled boxes.
        fixed_shapes: Run every bounding step and pad to the word limit, so that no shape or branch depends on
            the images and the host never waits for the device: what `torch.compile` and CUDA graphs need.
    """

    mode: str = "na"
    boxes: str | Sequence[str] | None = None
    length: int | None = None
    fixed_shapes: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("length", self.length)
        if self.mode not in ("na", "sa"):
            raise InputError(f"Unknown mode {self.mode!r}: use 'na' (all boxes at once) or 'sa' (a box at a time).")
        if self.fixed_shapes and (self.boxes is not None or self.num_return_sequences > 1):
            raise InputError("fixed_shapes is for one caption an image, with no boxes.")
        if self.boxes is not None and self.detail == "brief":
            raise InputError("boxes fix the caption, so they cannot go with detail='brief'.")
        if self.fixed_shapes and (self.detail in ("brief", "normal") or self.without or self.neutral):
            raise InputError("fixed_shapes gives the whole draft, so it cannot go with detail, without or neutral.")
        if self.boxes is not None and (self.length or self.do_sample or self.num_return_sequences > 1):
            raise InputError("boxes fix the caption, so they cannot go with length, do_sample or num_return_sequences.")

    @property
    def is_steered(self) -> bool:
        return self.boxes is not None or self.length is not None

    @property
    def keeps_padding(self) -> bool:
        return self.fixed_shapes

    @property
    def graph(self) -> str:
        """The name of the ONNX graph that decodes in this way."""
        return f"{self.mode}-steered" if self.is_steered else self.mode

    def check_against(self, config: Any) -> None:
        super().check_against(config)
        if self.mode not in config.fill_modes:
            raise InputError(f"This model was not trained for mode {self.mode!r}: use {config.fill_modes[0]!r}.")
        if self.fixed_shapes and self.mode == "sa" and not config.reads_words:
            raise InputError("With this model, fixed_shapes is for mode 'na'.")
        limit = self.word_limit(config)
        if self.length is not None and self.length > limit:
            raise InputError(f"length is {self.length}, and at most {limit} words fit.")
        if self.boxes is not None and not isinstance(self.boxes, list | tuple):
            parse_boxes(self.boxes, config, limit)  # type: ignore[arg-type]

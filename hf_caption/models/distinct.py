"""Several different captions an image, from a decoder whose samples may repeat."""

from collections.abc import Callable

import torch
from torch.nn.utils.rnn import pad_sequence

from .configuration import PAD
from .errors import InputError
from .modeling_base import GenerateOutput
from .options import Options

_ROUNDS = 8


def distinct_captions(
    caption: Callable[[int, float | None], GenerateOutput], images: int, options: Options
) -> GenerateOutput:
    """Draw with `caption(per_image, temperature)`, hotter each round, until each image has enough.

    Without `do_sample`, each image's first caption is the one that plain decoding gives.
    """
    wanted = options.num_return_sequences
    found: list[dict[tuple[int, ...], tuple[torch.Tensor, str]]] = [{} for _ in range(images)]
    rounds: list[tuple[int, float | None]] = [] if options.do_sample else [(1, None)]
    rounds += [(2 * wanted, options.temperature * 1.25**attempt) for attempt in range(_ROUNDS)]
    for per_image, temperature in rounds:
        drawn = caption(per_image, temperature)
        assert drawn.sequences_scores is not None and drawn.boxes is not None
        for row, ids in enumerate(drawn.sequences.tolist()):
            words = tuple(token for token in ids if token != PAD)
            found[row // per_image].setdefault(words, (drawn.sequences_scores[row], drawn.boxes[row]))
        if min(map(len, found)) >= wanted:
            kept = [item for captions in found for item in list(captions.items())[:wanted]]
            return GenerateOutput(
                pad_sequence([drawn.sequences.new_tensor(words) for words, _ in kept], batch_first=True),
                torch.stack([score for _, (score, _) in kept]),
                [boxes for _, (_, boxes) in kept],
            )
    raise InputError(f"Found only {min(map(len, found))} different captions for an image: lower num_return_sequences.")

"""Several different captions an image, from a decoder whose samples may repeat."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from .errors import InputError
from .options import Options
from .outputs import Decoded
from .tokens import PAD

_ROUNDS = 8


def distinct_captions(caption: Callable[[int, float | None], Decoded], images: int, options: Options) -> Decoded:
    """Draw with `caption(per_image, temperature)`, hotter each round, until each image has enough.

    Without `do_sample`, each image's first caption is the one that plain decoding gives.
    """
    wanted = options.num_return_sequences
    found: list[dict[tuple[int, ...], list[Tensor]]] = [{} for _ in range(images)]
    rounds: list[tuple[int, float | None]] = [] if options.do_sample else [(1, None)]
    rounds += [(2 * wanted, options.temperature * 1.25**attempt) for attempt in range(_ROUNDS)]
    for per_image, temperature in rounds:
        drawn = caption(per_image, temperature)
        assert drawn.box_types is not None and drawn.box_lengths is not None
        for row, ids in enumerate(drawn.sequences.tolist()):
            words = tuple(token for token in ids if token != PAD)
            fields = (drawn.sequences[:, : len(words)], drawn.sequences_scores, drawn.box_types, drawn.box_lengths)
            found[row // per_image].setdefault(words, [field[row] for field in fields])
        if min(map(len, found)) >= wanted:
            kept = [row for captions in found for row in list(captions.values())[:wanted]]
            sequences, scores, types, lengths = map(list, zip(*kept, strict=True))
            return Decoded(_padded(sequences), torch.stack(scores), _padded(types), _padded(lengths))
    raise InputError(f"Found only {min(map(len, found))} different captions for an image: lower num_return_sequences.")


def _padded(rows: list[Tensor]) -> Tensor:
    return pad_sequence(rows, batch_first=True)

"""Several different captions an image, from a decoder whose samples may repeat."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from .errors import InputError
from .options import Options
from .outputs import Decoded

_ROUNDS = 8


def distinct_captions(
    caption: Callable[[int, float | None], Decoded],
    texts: Callable[[Decoded, bool], list[Any]],
    images: int,
    options: Options,
) -> Decoded:
    """Draw with `caption(per_image, temperature)`, hotter each round, until each image has enough.

    Without `do_sample`, each image's first caption is the one that plain decoding gives. `texts(drawn, is_usual)`
    gives what the user will read of each row.
    """
    wanted = options.num_return_sequences
    found: list[dict[Any, dict[str, Tensor]]] = [{} for _ in range(images)]
    rounds: list[tuple[int, float | None]] = [] if options.do_sample else [(1, None)]
    rounds += [(2 * wanted, options.temperature * 1.25**attempt) for attempt in range(_ROUNDS)]
    for per_image, temperature in rounds:
        drawn = caption(per_image, temperature)
        fields = {name: value for name, value in drawn._asdict().items() if value is not None}
        for row, text in enumerate(texts(drawn, temperature is None)):
            found[row // per_image].setdefault(text, {name: value[row] for name, value in fields.items()})
        if min(map(len, found)) >= wanted:
            kept = [row for captions in found for row in list(captions.values())[:wanted]]
            joined: dict[str, Any] = {name: _joined([row[name] for row in kept]) for name in fields}
            return Decoded(**joined)
    raise InputError(f"Found only {min(map(len, found))} different captions for an image: lower num_return_sequences.")


def _joined(rows: list[Tensor]) -> Tensor:
    return pad_sequence(rows, batch_first=True) if rows[0].ndim else torch.stack(rows)

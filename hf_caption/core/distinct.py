"""Several different captions an image, from a decoder whose samples may repeat. Both back ends run this file."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from .editor.editing import Editor
from .errors import InputError
from .options import Options

_ROUNDS = 8

Draft = TypeVar("Draft")


def distinct_captions(
    draw: Callable[[int, float | None], Iterable[tuple[object, Draft]]], images: int, options: Options
) -> list[Draft]:
    """Draw with `draw(per_image, temperature)`, hotter each round, until each image has enough.

    `draw` gives each draft after what the user will read of it. Without `do_sample`, each image's first caption is the
    one that plain decoding gives.
    """
    wanted = options.num_return_sequences
    found: list[dict[object, Draft]] = [{} for _ in range(images)]
    rounds: list[tuple[int, float | None]] = [] if options.do_sample else [(1, None)]
    rounds += [(2 * wanted, options.temperature * 1.25**attempt) for attempt in range(_ROUNDS)]
    for per_image, temperature in rounds:
        for row, (text, draft) in enumerate(draw(per_image, temperature)):
            found[row // per_image].setdefault(text, draft)
            if min(map(len, found)) >= wanted:
                return [draft for captions in found for draft in list(captions.values())[:wanted]]
    raise InputError(f"Found only {min(map(len, found))} different captions for an image: lower num_return_sequences.")


def edited_text(draft: dict[str, Any], editor: Editor, options: Options, is_usual: bool) -> str:
    """What is read of a draft if the picture is a photo. Any other has one description, however many are drawn."""
    return editor.row(draft | {"kinds": 0}, options.wording(editor.lexicon, is_usual))["caption"]

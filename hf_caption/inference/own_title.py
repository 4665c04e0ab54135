"""An SVG's author knows what it shows, so its own title is its caption. An exported model uses this too."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from ..core.pictures.images import svg_title
from .reading.privacy import holds, is_private


def title_finder(options: Mapping[str, Any]) -> Callable[[Any], str | None]:
    """From an image to the title that is its caption under these options. None keeps the model's caption."""

    def find(image: Any) -> str | None:
        name: Any = image.get("path") if isinstance(image, dict) else image
        is_named = isinstance(name, str | os.PathLike)
        may_be_svg = ".svg" in os.fspath(name).lower() if is_named else isinstance(image, bytes | dict)
        title = svg_title(image) if may_be_svg and options.keys().isdisjoint(("boxes", "length")) else None
        if not title or is_private(title) or any(holds(title, words) for words in options.get("without", ())):
            return None
        return title

    return find


def titled(row: dict[str, Any], title: str) -> dict[str, Any]:
    """The row with the title as its one sure phrase."""
    own = {"caption": title, "confidence": 1.0, "boxes": f"NP:{len(title.split())}", "trust": 1.0, "review": False}
    own["phrases"] = [{"text": title, "trust": 1.0}]
    return {key: own.get(key, value) for key, value in row.items()}

"""Work on a whole collection of pictures: search, corrections and alt text."""

from typing import TYPE_CHECKING

from ..lazy import lazy_exports

if TYPE_CHECKING:
    from .alt_text import alt
    from .applying import apply
    from .searching import Searcher, search

__all__ = ["Searcher", "alt", "apply", "search"]

__getattr__, __dir__ = lazy_exports(
    __name__, {"Searcher": ".searching", "alt": ".alt_text", "apply": ".applying", "search": ".searching"}
)

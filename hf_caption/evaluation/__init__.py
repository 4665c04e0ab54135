"""Scoring captions and models."""

from typing import TYPE_CHECKING

from ..lazy import lazy_exports

if TYPE_CHECKING:
    from .evaluating import evaluate
    from .scoring import score

__all__ = ["evaluate", "score"]

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "evaluate": ".evaluating",
        "score": ".scoring",
    },
)

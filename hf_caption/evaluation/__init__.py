"""Scoring captions and models."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..lazy import lazy_exports

if TYPE_CHECKING:
    from .evaluating import evaluate
    from .scoring import score

    bench: Callable[..., dict[str, Any]]

__all__ = ["bench", "evaluate", "score"]

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "bench": "..benchmarks",  # released under this package's name
        "evaluate": ".evaluating",
        "score": ".scoring",
    },
)

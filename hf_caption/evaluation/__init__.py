"""Scoring captions and models, and timing them."""

from typing import TYPE_CHECKING, Any

from .benchmark import bench

if TYPE_CHECKING:
    from .scoring import evaluate, score

__all__ = ["bench", "evaluate", "score"]


def __getattr__(name: str) -> Any:
    """Scoring reads data sets, which needs the `train` extra. `bench` does not."""
    if name in __all__:
        from . import scoring

        return getattr(scoring, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

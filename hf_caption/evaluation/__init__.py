"""Scoring captions and models, and timing them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .benchmark import bench

if TYPE_CHECKING:
    from .evaluating import evaluate
    from .scoring import score

__all__ = ["bench", "evaluate", "score"]


def __getattr__(name: str) -> Any:
    """Scoring reads data sets, which needs the `train` extra. `bench` does not."""
    if module := {"evaluate": ".evaluating", "score": ".scoring"}.get(name):
        return getattr(import_module(module, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

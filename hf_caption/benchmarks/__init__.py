"""Speed beside the baselines and beside today's captioners."""

from typing import TYPE_CHECKING

from ..lazy import lazy_exports

if TYPE_CHECKING:
    from .benchmark import bench

__all__ = ["bench"]

__getattr__, __dir__ = lazy_exports(__name__, {"bench": ".benchmark"})

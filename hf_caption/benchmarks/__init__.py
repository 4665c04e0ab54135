"""Speed beside the baselines and beside today's captioners."""

from .benchmark import bench

__all__ = ["bench"]

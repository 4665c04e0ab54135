"""Training: recipes, one loop, its objectives, and distillation."""

from .run import train

__all__ = ["train"]

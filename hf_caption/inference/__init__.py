"""Captioning files in bulk."""

from .bulk import caption

__all__ = ["caption"]

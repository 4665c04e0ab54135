"""The caption and keywords as photo metadata. We change only what we wrote and the user has not touched."""

from .output import Xmp

__all__ = ["Xmp"]

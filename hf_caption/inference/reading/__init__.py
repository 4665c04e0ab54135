"""Read the writing in a picture, and quote its title in the caption. This needs the `ocr` extra, and no torch."""

from .batches import with_text
from .ocr import is_installed
from .quoting import add_text

__all__ = ["add_text", "is_installed", "with_text"]

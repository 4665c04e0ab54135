"""Find the images with no alt text in HTML, Markdown and MDX files, and give them captions."""

from .filling import Report, alt

__all__ = ["Report", "alt"]

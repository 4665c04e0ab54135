"""Captions over HTTP: a server for other programs, and a demo page for people."""

from .server import serve
from .webpage import demo

__all__ = ["demo", "serve"]

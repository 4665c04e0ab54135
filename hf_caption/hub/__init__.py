"""Bundled models, backbones, model cards and publishing."""

from typing import TYPE_CHECKING

from ..lazy import lazy_exports

if TYPE_CHECKING:
    from .publishing import push

__all__ = ["push"]

__getattr__, __dir__ = lazy_exports(__name__, {"push": ".publishing"})

"""Bundled models, backbones, model cards and publishing."""

from .publishing import push

__all__ = ["push"]

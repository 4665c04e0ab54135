"""Import a package's names when they are first used, so that a program pays only for the libraries that it needs."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from .extras import naming_extras


def lazy_exports(package: str, sources: Mapping[str, str]) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`. `sources` leads from each name to its module, such as ".bulk".

    The package's own modules are reachable as its attributes too.
    """

    def get(name: str) -> Any:
        if name in sources:
            with naming_extras(f"{package}.{name}"):
                value = getattr(import_module(sources[name], package), name)
        elif name.isidentifier() and not name.startswith("_") and find_spec(f"{package}.{name}"):
            value = import_module(f"{package}.{name}")
        else:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        setattr(sys.modules[package], name, value)
        return value

    return get, lambda: sorted({*vars(sys.modules[package]), *sources})

"""Register the models once transformers is imported, without being the one to import it."""

import sys
from pathlib import Path
from types import ModuleType

import wrapt


def register_with_transformers() -> None:
    """Register now if transformers is there, and else right after its import.

    A file of `models` may be what imports transformers. Registering needs that file whole, and so waits for it.
    """
    root = Path(__file__).parent
    modules = (f"{__package__}.models.{path.parent.name}.{path.stem}" for path in root.glob("models/*/[!_]*.py"))
    unfinished = {"transformers", f"{__package__}.registration", *modules}

    def after_import(module: ModuleType) -> None:
        unfinished.discard(module.__name__)
        if "transformers" not in unfinished and not any(name in sys.modules for name in tuple(unfinished)):
            from .registration import register

            register()

    for name in sorted(unfinished):
        wrapt.register_post_import_hook(after_import, name)

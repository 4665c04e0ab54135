"""Say which extra brings a missing package."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

_EXTRAS = {
    "torch": ("onnxscript", "tokenizers", "torch", "transformers"),
    "train": ("accelerate", "datasets", "pyarrow", "pydantic"),
}


def needs_extra(what: str, extra: str) -> ImportError:
    return ImportError(f"{what} needs the {extra} extra. In your clone of hf-caption, run: pip install '.[{extra}]'")


def has_torch() -> bool:
    return bool(find_spec("torch") and find_spec("transformers"))


def require_torch(what: str) -> None:
    if not has_torch():
        raise needs_extra(what, "torch")


@contextmanager
def naming_extras(what: str, whole: str | None = None) -> Iterator[None]:
    """Turn a missing package into the extra that has it, or into the one that has the `whole` of what is needed."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if extra := next((name for name, packages in _EXTRAS.items() if package in packages), None):
            raise needs_extra(what, whole or extra) from error
        raise

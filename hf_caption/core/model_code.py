"""The code that goes into every saved folder. transformers can load such code only from one flat folder."""

import re
from pathlib import Path

_NESTED_IMPORT = re.compile(r"^(\s*from )\.+(?:\w+\.)*(\w+ import )", re.MULTILINE)


def model_code() -> list[Path]:
    """All of `core` and `models`, whose file names are unique. In a saved folder, they already lie side by side."""
    here = Path(__file__).parent
    is_installed = __name__.startswith("hf_caption.")
    paths = [*here.rglob("*.py"), *here.with_name("models").rglob("*.py")] if is_installed else here.glob("*.py")
    return sorted(path for path in paths if path.name != "__init__.py")


def write_model_code(folder: Path) -> None:
    for path in model_code():
        flat = _NESTED_IMPORT.sub(r"\1.\2", path.read_text(encoding="utf-8"))
        (folder / path.name).write_text(flat, encoding="utf-8", newline="\n")

"""A model folder's files. One that is missing or cut is refused: transformers would run the model on defaults."""

import json
import shutil
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from transformers.utils import cached_file

_FETCHING = ("cache_dir", "local_files_only", "revision", "subfolder", "token")


def read_json(model: Any, arguments: dict[str, Any], file: str) -> Any:
    """A file of a model's folder or repository, or None if it has none. `arguments` are `from_pretrained`'s."""
    fetching = {key: arguments[key] for key in _FETCHING if key in arguments}
    path = cached_file(model, file, _raise_exceptions_for_missing_entries=False, **fetching)
    try:
        return None if path is None else json.loads(Path(path).read_bytes())
    except ValueError:
        raise OSError(f"The file {file} of {model} is damaged or cut short: fetch it again.") from None


def check_json_files(model: Any, arguments: dict[str, Any], *files: str) -> None:
    if model is None or read_json(model, arguments, "adapter_config.json") is not None:
        return
    for file in files:
        if read_json(model, arguments, file) is None:
            raise OSError(f"The model {model} lacks its file {file}: fetch it again.")


def give_usual_mode(*paths: Path) -> None:
    """safetensors writes files that only their owner can read. Give them the mode of any new file beside them."""
    for path in paths:
        probe = path.with_name(f".{uuid.uuid4().hex}")
        with suppress(OSError):  # some drives have no modes
            probe.touch()
            shutil.copymode(probe, path)
        probe.unlink(missing_ok=True)

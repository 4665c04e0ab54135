"""From a model's name to its folder. The bundled models are joined with their backbone on first use.

Only assembling and loading import torch.
"""

import os
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from ..files import PathLike, atomically, cache_folder
from ..models.errors import InputError
from .folders import SETTINGS, check_folder, digest, read_settings

if TYPE_CHECKING:
    import torch

    from ..models.modeling_base import CaptionModel
    from ..models.processing import CaptionProcessor

BUNDLES = Path(__file__).parent / "bundles"
WEIGHTS = "trained.safetensors"


def bundled_names() -> list[str]:
    return sorted(path.parent.name for path in BUNDLES.glob("*/config.json"))


def model_code() -> list[Path]:
    return sorted((Path(__file__).parent.parent / "models").glob("*.py"))


def default_model(name: str = "boficap") -> str:
    """The folder of a bundled model: "boficap", "boficap-fast", their teacher "transformer", or "viscon".

    The first call downloads the backbone and assembles the folder in the cache.
    """
    if name not in bundled_names():
        raise InputError(f"No bundled model is called {name!r}. There are: {', '.join(bundled_names())}.")
    # Bundles may share files, so the key covers them all. A bundle's config names its backbone's commit.
    files = sorted(path for path in BUNDLES.rglob("*") if path.is_file())
    folder = cache_folder("models") / f"{name}-{digest([*files, *model_code()])}"
    if not _is_whole(folder):
        from .assembly import assemble

        with FileLock(f"{folder}.lock"):
            if not _is_whole(folder):
                shutil.rmtree(folder, ignore_errors=True)
                with atomically(folder) as scratch:
                    assemble(BUNDLES / name, scratch)
    return str(folder)


def _is_whole(folder: Path) -> bool:
    try:
        check_folder(folder)
    except OSError:
        return False
    return True


def resolve_model(name: PathLike | None) -> str:
    """A folder or a Hub id. None is the default model."""
    name = default_model() if name is None else os.fspath(name)
    if Path(name, "config.json").is_file():
        return name
    if name in bundled_names():
        return default_model(name)
    if Path(name).exists() or name.count("/") != 1 or name.startswith((".", "/")):
        cause = ", as it has no config.json" if Path(name).is_dir() else ""
        raise InputError(
            f"{name} is not a model{cause}: give a model's folder, a Hub id, or one of {', '.join(bundled_names())}."
        )
    return name


def model_folder(name: PathLike | None) -> Path:
    """The folder of an hf-caption model, with every file whole. A Hub model is downloaded."""
    source = resolve_model(name)
    folder = Path(source) if Path(source).is_dir() else _download(source)
    check_folder(folder, source)
    return folder


def _download(repo_id: str) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HFValidationError

    try:
        folder = Path(snapshot_download(repo_id, allow_patterns="config.json"))
        if "format_version" in read_settings(folder / "config.json"):  # another library's weights are left there
            folder = Path(snapshot_download(repo_id, allow_patterns=[*SETTINGS, "model*.safetensors*", "README.md"]))
    except (OSError, HFValidationError) as error:
        raise OSError(
            f"{repo_id} is no folder here, and cannot be downloaded from the Hub: check the name and the connection. "
            f"({str(error).splitlines()[0]})"
        ) from error
    return folder


def load_model(
    name: PathLike | None = None, device: "str | torch.device | None" = None
) -> "tuple[CaptionModel, CaptionProcessor]":
    """A model folder, a bundled model or a Hub model, with its processor. None is the default model.

    Without a device, it goes to a GPU if there is one.
    """
    from transformers import AutoModel

    from ..devices import choose_device
    from ..models.processing import CaptionProcessor
    from .backbones import quiet_transformers

    device, folder = choose_device(device), model_folder(name)
    with quiet_transformers():
        model = AutoModel.from_pretrained(folder, trust_remote_code=False)
        return model.to(device), CaptionProcessor.from_pretrained(folder)

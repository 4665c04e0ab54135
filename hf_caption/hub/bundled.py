"""The models that come with the package: trained weights, which are joined with their backbone on first use."""

import hashlib
import os
import shutil
from pathlib import Path

import torch
from filelock import FileLock
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModel, AutoProcessor, GenerationConfig

from ..devices import choose_device
from ..files import PathLike, atomically, cache_folder
from ..models.configuration import CaptionConfig
from ..models.errors import InputError
from ..models.modeling_base import CaptionModel, model_code
from ..models.processing import CaptionProcessor
from .backbones import load_backbone, quiet_transformers

BUNDLES = Path(__file__).parent / "bundles"
_WEIGHTS = "trained.safetensors"
_KEPT = ("config.json", "generation_config.json", "processor_config.json", "tokenizer.json", "tokenizer_config.json")


def bundled_names() -> list[str]:
    return sorted(path.parent.name for path in BUNDLES.glob(f"*/{_WEIGHTS}"))


def default_model(name: str = "boficap") -> str:
    """The folder of a bundled model: "boficap", "boficap-fast", their teacher "transformer", or "viscon".

    The first call downloads the backbone and assembles the folder in the cache.
    """
    if name not in bundled_names():
        raise InputError(f"No bundled model is called {name!r}. There are: {', '.join(bundled_names())}.")
    bundle = BUNDLES / name
    key = hashlib.sha256()  # the bundle's config names the backbone's commit
    for path in (*sorted(bundle.iterdir()), *model_code()):
        key.update(path.name.encode() + path.read_bytes())
    folder = cache_folder("models") / f"{name}-{key.hexdigest()[:16]}"
    if not _is_whole(folder):
        with FileLock(f"{folder}.lock"):
            if not _is_whole(folder):
                shutil.rmtree(folder, ignore_errors=True)
                with atomically(folder) as scratch:
                    _assemble(bundle, scratch)
    return str(folder)


def _is_whole(folder: Path) -> bool:
    return all((folder / name).is_file() for name in (*_KEPT, "model.safetensors"))


def _assemble(bundle: Path, folder: Path) -> None:
    config = AutoConfig.from_pretrained(bundle)
    vision = load_backbone(config.backbone_name, config.backbone_revision).model
    with torch.device("meta"):
        model = AutoModel.from_config(config)
    model.backbone.adopt(vision)
    trained = {name: value.float() for name, value in load_file(bundle / _WEIGHTS).items()}
    model.load_state_dict(model.backbone.state_dict(prefix="backbone.") | trained, assign=True)
    model.generation_config = GenerationConfig.from_pretrained(bundle)
    with quiet_transformers():
        model.save_pretrained(folder)
    AutoProcessor.from_pretrained(bundle).save_pretrained(folder)
    shutil.copyfile(bundle / "README.md", folder / "README.md")


def write_bundle(model_folder: Path, bundle: Path) -> None:
    """Keep a trained folder's settings, its card, and its weights above the backbone in half precision."""
    model, _ = load_model(model_folder, "cpu")
    bundle.mkdir(parents=True, exist_ok=True)
    save_file({name: value.half() for name, value in model.trained_state().items()}, bundle / _WEIGHTS)
    for name in (*_KEPT, "README.md"):
        shutil.copyfile(model_folder / name, bundle / name)


def resolve_model(name: PathLike | None) -> str:
    """A folder or a Hub id. None is the default model."""
    name = default_model() if name is None else os.fspath(name)
    if Path(name, "config.json").is_file():
        return name
    if name in bundled_names():
        return default_model(name)
    if Path(name).exists() or name.count("/") != 1 or name.startswith((".", "/")):
        raise InputError(
            f"{name} is not a model: give a model's folder, a Hub id, or one of {', '.join(bundled_names())}."
        )
    return name


def load_model(
    name: PathLike | None = None, device: str | torch.device | None = None
) -> tuple[CaptionModel, CaptionProcessor]:
    """A model folder, a bundled model or a Hub model, with its processor. None is the default model.

    Without a device, it goes to a GPU if there is one.
    """
    device, name = choose_device(device), resolve_model(name)
    config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    if not isinstance(config, CaptionConfig):
        raise InputError(f"{name} is a {config.model_type} model, not an hf-caption one.")
    with quiet_transformers():
        return AutoModel.from_pretrained(name, config=config).to(device), CaptionProcessor.from_pretrained(name)

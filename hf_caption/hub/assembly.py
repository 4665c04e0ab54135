"""Take a trained model apart into a bundle, and join a bundle with its backbone."""

import shutil
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModel, AutoProcessor, GenerationConfig

from .backbones import load_backbone, quiet_transformers
from .bundled import WEIGHTS, load_model
from .folders import SETTINGS


def assemble(bundle: Path, folder: Path) -> None:
    config = AutoConfig.from_pretrained(bundle)
    vision = load_backbone(config.backbone_name, config.backbone_revision).model
    with torch.device("meta"):
        model = AutoModel.from_config(config)
    model.backbone.adopt(vision)
    trained = {name: value.float() for name, value in load_file(bundle / WEIGHTS).items()}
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
    save_file({name: value.half() for name, value in model.trained_state().items()}, bundle / WEIGHTS)
    for name in (*SETTINGS, "README.md"):
        shutil.copyfile(model_folder / name, bundle / name)

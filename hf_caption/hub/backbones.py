"""Fetch a pretrained vision model, and the image settings that it expects."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from transformers import AutoConfig, PreTrainedModel
from transformers.image_processing_base import ImageProcessingMixin
from transformers.utils import cached_file, logging

from ..core.errors import InputError
from ..models.vision.backbone import vision_loader, vision_model_arguments


class Pretrained(NamedTuple):
    model: PreTrainedModel
    revision: str | None  # the Hub's commit, or None for a local folder
    image_settings: dict[str, Any]  # CaptionProcessor's arguments


@contextmanager
def quiet_transformers(warnings: bool = True) -> Iterator[None]:
    """Hide transformers' bars for loading and saving weights, and unless `warnings`, those too."""
    bars, verbosity = logging.is_progress_bar_enabled(), logging.get_verbosity()
    logging.disable_progress_bar()
    if not warnings:
        logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def _load(name: str, revision: str | None, settings: dict[str, Any]) -> Any:
    common: dict[str, Any] = {"dtype": torch.float32, "output_loading_info": True}
    if settings.get("model_type") == "detr" and not settings.get("backbone_config"):
        from transformers import DetrForObjectDetection

        from .detr import without_timm

        detr, weights = without_timm(name, revision, settings)
        return DetrForObjectDetection.from_pretrained(None, config=detr, state_dict=weights, **common)
    config = AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=False)
    config = getattr(config, "vision_config", config)
    return vision_loader(config).from_pretrained(
        name, revision=revision, config=config, **common, **vision_model_arguments(config)
    )


def load_backbone(name: str, revision: str | None = None) -> Pretrained:
    """The vision tower of a Hub model or a folder, in fp32. Text towers and classifiers are left behind."""
    try:
        config_file = cached_file(name, "config.json", revision=revision)
        cached_file(name, "model.safetensors", revision=revision, _raise_exceptions_for_missing_entries=False)
        preprocessing, _ = ImageProcessingMixin.get_image_processor_dict(name, revision=revision)
        settings = json.loads(Path(str(config_file)).read_text(encoding="utf-8"))
        with quiet_transformers(warnings=False):  # it would list each weight that is left behind
            model, report = _load(name, revision, settings)
    except OSError as error:
        raise OSError(
            f"Cannot load the backbone {name}. It must be a vision model's folder, or be downloaded once from "
            f"huggingface.co, so check the name and the connection. ({str(error).splitlines()[0]})"
        ) from error
    if model.main_input_name != "pixel_values" or report["missing_keys"]:
        raise InputError(f"{name} is not a complete vision model: choose one like ResNet, SigLIP, DINOv2, ViT or CLIP.")

    size = preprocessing.get("crop_size") or preprocessing.get("size") or 224
    image_settings: dict[str, Any] = {
        key: preprocessing[key] for key in ("image_mean", "image_std") if key in preprocessing
    }
    image_settings["image_size"] = size if isinstance(size, int) else size.get("height") or size["shortest_edge"]
    return Pretrained(model, None if Path(name).is_dir() else Path(str(config_file)).parent.name, image_settings)

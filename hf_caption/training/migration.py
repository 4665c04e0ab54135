"""Go on with a run that an earlier release began.

A checkpoint holds every trained weight, but not the model's shape. `earlier-bundles.json.xz` holds that, for each
format's bundled models: their configs, generation settings and image sizes. It never changes, but to gain a format.
"""

import json
import lzma
import os
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, GenerationConfig

from ..data.vocabulary import make_tokenizer
from ..files import PathLike
from ..hub.backbones import load_backbone
from ..hub.bundled import is_model_folder, load_model
from ..models.base.modeling_base import CaptionModel
from ..models.integration.processing import CaptionProcessor
from ..models.vision.backbone import Backbone
from .building import ModelAndProcessor, model_over
from .loop.checkpoint import Checkpoint

# A weight that shows a checkpoint to be of that format, if it is of a bundled model that has changed since.
_MARKS = {"1": "encoder.project.weight", "2": "judge.trust_weights"}


def _earlier_bundles() -> dict[str, dict[str, Any]]:
    return json.loads(lzma.decompress(Path(__file__).with_name("earlier-bundles.json.xz").read_bytes()))


def _stored_weights(output: Path) -> dict[str, Tensor]:
    checkpoint = Checkpoint.open(output / "training" / "checkpoint.safetensors")
    return checkpoint.weights or checkpoint.best


def starting_model(name: PathLike, output: Path) -> ModelAndProcessor:
    """The model that the run in `output` fine-tunes: for a bundled name, the one that it meant when the run began."""
    weights = {} if is_model_folder(name) else _stored_weights(output)
    for version, mark in _MARKS.items():
        if mark in weights and (bundle := _earlier_bundles()[version].get(os.fspath(name))):
            return _rebuilt(bundle, weights)
    return load_model(name, "cpu")


def _rebuilt(bundle: dict[str, Any], weights: dict[str, Tensor]) -> ModelAndProcessor:
    config: Any = AutoConfig.for_model(**bundle["config"])
    with torch.device("meta"):
        backbone = Backbone(config)
    backbone.adopt(load_backbone(config.backbone_name, config.backbone_revision).model)
    model = model_over(backbone, config)
    model.generation_config = GenerationConfig(**bundle["generation"])
    # The run has added rows for its own words to the table, and will add them again.
    model.load_trained_state(
        {name: weights[name][: len(own)] if own.ndim else weights[name] for name, own in model.trained_state().items()}
    )
    return model, CaptionProcessor(make_tokenizer(config.vocabulary), bundle["image_size"])


def earlier_descriptions(output: Path) -> list[str] | None:
    """For a new model that was begun in format 2, that format's descriptions, whose words are in its vocabulary."""
    is_earlier = _MARKS["2"] in _stored_weights(output) or (output / "training" / "format-2").exists()
    return _earlier_bundles()["2"]["boficap"]["config"]["descriptions"] if is_earlier else None


def renew_judge(checkpoint: Checkpoint, model: CaptionModel) -> None:
    """Give such a model's checkpoint a truth head in place of its judge. Either is fitted only after the last stage."""
    for weights in (checkpoint.weights, checkpoint.best):
        if model.config.truth_head and _MARKS["2"] in weights:
            checkpoint.path.with_name("format-2").touch()  # for when the checkpoint no longer shows it
            del weights["judge.trust_weights"], weights["judge.review_below"]
            for name, value in model.judge.state_dict(prefix="judge.").items():
                weights.setdefault(name, value.cpu())

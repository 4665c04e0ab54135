"""Make the model that a recipe describes, and hand it the weights of another."""

from collections.abc import Sequence
from dataclasses import fields
from functools import partial
from typing import Any

import torch
from huggingface_hub.errors import StrictDataclassError
from PIL import Image
from transformers import AutoModel, GenerationConfig

from ..core.errors import InputError
from ..data.regions import RegionFiles
from ..data.vocabulary import build_vocabulary, make_tokenizer
from ..hub.backbones import load_backbone
from ..models.base.modeling_base import CaptionModel
from ..models.integration.processing import CaptionProcessor
from ..models.parts.configuration import CaptionConfig
from ..models.vision.backbone import Backbone
from ..registration import FAMILIES
from .open_vocab.open_vocabulary import open_settings
from .recipe import Recipe

ModelAndProcessor = tuple[CaptionModel, CaptionProcessor]
_DERIVED = {"vision_config", "backbone_name", "backbone_revision", "feature_size", "vocab_size", "vocabulary"}
_DERIVED |= {
    "names",
    "truth_head",
    "word_classes",
    "thresholds",
    "descriptions",
    "common_words",
    "tuned_backbone",
    "pad_token_id",
    "bos_token_id",
    "eos_token_id",
}


def make_config(settings: dict[str, Any], **derived: Any) -> CaptionConfig:
    """The config of a recipe's `model` section. Configs accept any typo, so they are caught here."""
    classes = {family.config_class.model_type: family.config_class for family in FAMILIES}  # type: ignore[union-attr]
    settings = dict(settings)
    if (config_class := classes.get(settings.pop("type", None))) is None:
        raise InputError(f"The recipe's model.type must be one of {', '.join(classes)}.")
    if unknown := sorted(settings.keys() - ({field.name for field in fields(config_class)} - _DERIVED)):
        raise InputError(f"The recipe is wrong at model.{unknown[0]}: {config_class.model_type} has no such setting.")
    try:
        return config_class(**settings, **derived)  # type: ignore[return-value]
    except StrictDataclassError as error:
        raise InputError(f"The recipe's model is wrong: {error.__cause__ or error}") from None


def new_model(
    recipe: Recipe,
    captions: Sequence[Sequence[str]],
    regions: RegionFiles | None,
    descriptions: list[str] | None = None,
) -> ModelAndProcessor:
    """Fresh weights, over the pretrained backbone or for region features, with the vocabulary of these captions."""
    vocabulary = build_vocabulary(captions, recipe.min_word_count, recipe.min_vocabulary)
    words = (
        {"vocabulary": vocabulary} if recipe.names is None else open_settings(recipe.names, vocabulary, descriptions)
    )
    configure = partial(make_config, recipe.model, vocab_size=len(words["vocabulary"]), **words)
    tokenizer = make_tokenizer(words["vocabulary"])
    if recipe.backbone is None:
        if regions is None or recipe.names is not None:
            raise InputError("The recipe has no backbone: name region features with --features, or set a backbone.")
        model, processor = model_over(None, configure(feature_size=regions.width)), CaptionProcessor(tokenizer)
    else:
        pretrained = load_backbone(recipe.backbone)
        sizing: dict[str, Any] = {"image_size": recipe.image_size} if recipe.image_size else {}
        processor = CaptionProcessor(tokenizer, **pretrained.image_settings | sizing)
        config = configure(
            vision_config=pretrained.model.config, backbone_name=recipe.backbone, backbone_revision=pretrained.revision
        )
        with torch.device("meta"):
            backbone = Backbone(config)
        backbone.adopt(pretrained.model)
        try:
            config.feature_size = backbone(
                processor(images=Image.new("RGB", (1, 1)), return_tensors="pt")["pixel_values"]
            ).shape[-1]
        except (RuntimeError, ValueError) as error:
            raise InputError(
                f"{recipe.backbone} cannot read images of {processor.image_size} pixels: {error}"
            ) from None
        model = model_over(backbone, config)
    if recipe.generation:
        model.generation_config = GenerationConfig(**recipe.generation)
    model.check_arguments()
    processor.follow(model.config.to_dict())
    return model, processor


def grown_model(source: ModelAndProcessor, recipe: Recipe, captions: Sequence[Sequence[str]]) -> ModelAndProcessor:
    """A trained model with all its weights, and the new words of these captions after its own."""
    old, processor = source
    known = processor.tokens()
    vocabulary = build_vocabulary(captions, recipe.min_word_count, recipe.min_vocabulary, known)
    config = type(old.config).from_dict(
        old.config.to_dict() | {"vocab_size": len(vocabulary), "vocabulary": vocabulary}
    )
    model = model_over(old.backbone, config)
    model.generation_config = old.generation_config
    inherit(model, old)
    grown = CaptionProcessor(
        make_tokenizer(vocabulary), processor.image_size, processor.image_mean, processor.image_std
    )
    grown.follow(config.to_dict())
    return model, grown


def model_over(backbone: Backbone | None, config: CaptionConfig) -> CaptionModel:
    """A new model that takes this backbone, and spends no time on random weights for another."""
    with torch.device("meta"):
        model = AutoModel.from_config(config, dtype=torch.float32)
    model.backbone = None
    model.to_empty(device="cpu").initialize_weights()
    model.backbone = backbone and backbone.float()
    return model


@torch.no_grad()
def inherit(model: CaptionModel, source: CaptionModel) -> None:
    """Copy each of the source's weights that has the same name and shape, and the rows of the words that both know."""
    ours, theirs = model.trained_state(), source.trained_state()
    old_ids = {word: index for index, word in enumerate(source.config.vocabulary or ())}
    shared = {new: old_ids[word] for new, word in enumerate(model.config.vocabulary or ()) if word in old_ids}
    for name, weight in ours.items():
        if name not in theirs:
            continue
        if name.startswith("words.") and weight.shape[1:] == theirs[name].shape[1:]:
            learned = theirs[name][: source.config.common_words or None]
            weight += learned.mean(0).to(weight)  # a new word starts near the average one
            weight[list(shared)] = theirs[name][list(shared.values())].to(weight)
        elif weight.shape == theirs[name].shape:
            weight.copy_(theirs[name])

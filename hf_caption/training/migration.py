"""Go on with a fine-tuning run that began when a bundled model had a closed vocabulary (format 1).

Its checkpoint holds every trained weight, so only the model's shape is needed. `viscon` still has that model's
backbone and vocabulary, and a recipe still has its sizes.
"""

import os
from pathlib import Path

from transformers import GenerationConfig

from ..files import PathLike
from ..hub.bundled import default_model, load_model
from .building import ModelAndProcessor, make_config, model_over
from .checkpoint import Checkpoint
from .recipe import load_recipe

_CLOSED_RECIPES = {"boficap": "boficap-small", "boficap-fast": "boficap-fast", "transformer": "transformer-small"}
_INHERITED = ("vision_config", "backbone_name", "backbone_revision", "feature_size", "vocab_size", "vocabulary")


def starting_model(name: PathLike, output: Path) -> ModelAndProcessor:
    """The model that the run in `output` fine-tunes."""
    recipe_name = _CLOSED_RECIPES.get(os.fspath(name))
    if recipe_name is None or Path(name, "config.json").is_file():
        return load_model(name, "cpu")
    checkpoint = Checkpoint.open(output / "training" / "checkpoint.safetensors")
    if "encoder.project.weight" not in (checkpoint.weights or checkpoint.best):  # only a closed vocabulary has it
        return load_model(name, "cpu")

    recipe, (viscon, processor) = load_recipe(recipe_name), load_model(default_model("viscon"), "cpu")
    config = make_config(recipe.model, **{key: getattr(viscon.config, key) for key in _INHERITED})
    assert viscon.backbone is not None
    viscon.backbone.kept_patches = tuple(config.kept_patches or ())
    model = model_over(viscon.backbone, config)
    model.generation_config = GenerationConfig(**recipe.generation)
    processor.image_size = recipe.image_size or processor.image_size
    return model, processor

"""A whole run: from a recipe and data to a model folder."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from accelerate import Accelerator

from ..core.errors import InputError
from ..data.formats.records import Choices
from ..data.judged import read_judged
from ..files import PathLike
from ..hub.publishing import check_destination, push
from ..models.parts.configuration import CaptionConfig
from .building import make_config
from .loop.checkpoint import Checkpoint, run_settings
from .loop.machine import claimed, make_accelerator
from .loop.objectives import make_objective
from .loop.stages import StageRunner
from .loop.validation import Validation
from .materials import Materials, load_materials
from .migration import renew_judge
from .open_vocab.refining import refine_names
from .output import write_model
from .recipe import Recipe, load_recipe, recipe_names
from .shrinking import shrink
from .sources import stage_examples
from .student import Student
from .teacher import Teacher
from .truth import fit_truth_head

logger = logging.getLogger(__name__)

_FIXED_WHEN_FINETUNING = ("model", "generation", "backbone", "image_size", "names")
_SHARED_WITH_TEACHER = (
    "backbone",
    "backend",
    "image_size",
    "precision",
    "seed",
    "min_word_count",
    "min_vocabulary",
    "names",
    "refine_names",
    "thresholds",
    "checkpoint_minutes",
)


def _as_list(sources: PathLike | Sequence[PathLike] | None) -> list[PathLike]:
    return [sources] if isinstance(sources, str | os.PathLike) else list(sources or ())


def train(
    recipe: PathLike,
    data: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    overrides: Mapping[str, Any] | None = None,
    from_model: PathLike | None = None,
    push_to_hub: str | None = None,
    features: PathLike | None = None,
    images: PathLike | None = None,
    image_column: str | None = None,
    caption_column: str | None = None,
    texts: PathLike | Sequence[PathLike] = (),
    photos: PathLike | None = None,
    judged: PathLike | None = None,
    device: str | None = None,
) -> Path:
    """Train a model, or resume its training, and return `output`, which then holds the best checkpoint as a model.

    Args:
        recipe: The name of a bundled recipe, or a YAML file.
        data: One data set or several, each as `load_captions` takes it, with `images` and the columns.
        overrides: Settings that replace the recipe's, by dotted name: `{"stages.scst.epochs": 1}`.
        from_model: A model to fine-tune. Its architecture and backbone stand in for the recipe's.
        push_to_hub: A repository's id, to upload the finished model to.
        features: Region features, for a recipe with no backbone: a TSV file, or a folder of TSV, .npy or .npz files.
        texts: For an open vocabulary, tables of captions that have no photos.
        photos: For an open vocabulary, a table of photos that have labels or nothing, or a folder of such tables.
        judged: For an open vocabulary, a table of its drafts in which the false words are marked. `trust` is fitted to
            them, and their photos are left out of training. They are looked for in `images`, or beside the table.
        device: Where to train; a GPU if there is one, unless given.
    """
    overrides, folder = dict(overrides or {}), Path(output)
    if push_to_hub is not None:
        check_destination(push_to_hub)
    settings = load_recipe(os.fspath(recipe), overrides)
    if from_model is None and settings.shrink_from is None:
        if not settings.model:
            raise InputError(f"The recipe {os.fspath(recipe)} describes no model: name one to tune with --from-model.")
        make_config(settings.model, thresholds=settings.thresholds)  # a typo should not wait for the data
    elif from_model is not None and (fixed := [k for k in overrides if k.split(".")[0] in _FIXED_WHEN_FINETUNING]):
        raise InputError(f"{fixed[0]} cannot be set when fine-tuning: the model keeps its own.")
    if not (_as_list(data) or photos is not None):
        raise InputError("Give at least one data set to train on.")
    settings.check_sources(has_texts=bool(_as_list(texts)), has_photos=photos is not None)
    choices = Choices(image_column, caption_column)
    materials = load_materials(settings, _as_list(data), _as_list(texts), photos, features, images, choices)
    if judged is not None:
        if settings.names is None or from_model is not None:
            raise InputError("--judged is for a new model with an open vocabulary: leave it out.")
        materials.judged = read_judged(judged, images)

    with make_accelerator(settings, folder, device) as accelerator, claimed(folder, accelerator):
        if settings.shrink_from is None:
            _run(settings, materials, folder, accelerator, from_model, overrides)
        else:
            shrink(settings, materials, folder, accelerator)
    if push_to_hub is not None and accelerator.is_main_process:
        logger.info(f"The model is in {os.fspath(output)}, and goes to {push_to_hub} now.")
        logger.info(push(output, push_to_hub))
    return folder


def _run(
    recipe: Recipe,
    materials: Materials,
    output: Path,
    accelerator: Accelerator,
    from_model: PathLike | None,
    overrides: Mapping[str, Any],
) -> None:
    student = Student(recipe, materials, output, accelerator, from_model)
    teacher = Teacher(student, lambda: _trained_teacher(student, overrides))
    validation = Validation(student)
    checkpoint = Checkpoint.open(output / "training" / "checkpoint.safetensors")
    renew_judge(checkpoint, student.model)
    settings = run_settings(recipe, from_model, accelerator.mixed_precision, student.data_digest())
    stages = checkpoint.stages_left(recipe, settings)
    if from_model is None and not checkpoint.progress.settings:
        student.initialise(teacher.starting_point())

    runner = StageRunner(accelerator, student.model, recipe, checkpoint, validation.scores)
    for name in stages:
        checkpoint.begin(name, settings)
        if checkpoint.best:
            student.model.load_trained_state(checkpoint.best)
        examples = stage_examples(name, student, teacher)
        runner.run(name, make_objective(recipe.stages[name], student, examples), examples)
    student.model.load_trained_state(checkpoint.best)
    refine_names(student)
    judge = fit_truth_head(student, validation) if from_model is None else {}
    if accelerator.is_main_process:
        facts = materials.record() | {"judge": judge, "from_model": from_model and Path(from_model).name}
        write_model(student.model, student.processor, output, recipe, checkpoint.progress, facts)


def _trained_teacher(student: Student, overrides: Mapping[str, Any]) -> str:
    """The recipe's teacher as a model's name. One that is itself a recipe is trained first, on the same data."""
    name = str(student.recipe.teacher)
    if name not in recipe_names() and not name.endswith((".yaml", ".yml")):
        return name
    # A short trial of a recipe is a short trial of its teacher too.
    inherited = {"epochs", "max_steps", *(f"model.{field.name}" for field in fields(CaptionConfig))}
    own = {key: value for key, value in overrides.items() if key in inherited}
    own |= {key: getattr(student.recipe, key) for key in _SHARED_WITH_TEACHER}
    logger.info(f"Training the teacher, {name}.")
    folder = student.output / "training" / "teacher"
    with claimed(folder, student.accelerator):
        _run(load_recipe(name, own), student.materials, folder, student.accelerator, None, {})
    return str(folder)

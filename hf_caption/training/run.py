"""A whole run: from a recipe and data sets to a model folder."""

import hashlib
import inspect
import json
import logging
import os
import random
from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from datasets import DatasetDict, Image
from torch import nn

from ..data.features import FeatureCache, load_features
from ..data.loading import load_splits
from ..data.records import Choices
from ..data.regions import RegionFiles
from ..data.splits import CachedSplit, cache_split, choose_split, feature_source
from ..data.vocabulary import make_tokenizer, split_words
from ..evaluation.captioning import caption_features
from ..files import PathLike
from ..hub.bundled import load_model
from ..hub.publishing import check_destination, push
from ..inference.runtime import use_backend
from ..metrics.scores import Statistics
from ..models.configuration import CaptionConfig
from ..models.errors import InputError
from ..syntax.parsers import load_parser
from .alignment import align
from .building import Captioner, grown_captioner, inherit, make_config, new_captioner
from .checkpoint import Checkpoint
from .distillation import distil
from .examples import Example, Targets, View
from .loop import Trainer
from .machine import claimed, compute_dtype, make_accelerator
from .objectives import CrossEntropy, SelfCritical
from .output import write_model
from .recipe import Recipe, Stage, load_recipe, recipe_names
from .transforms import Transform

logger = logging.getLogger(__name__)

_FREE_SETTINGS = {"checkpoint_minutes", "tensorboard", "finetune_with"}  # these may change when a run resumes
_SHARED_WITH_TEACHER = (
    "backbone",
    "backend",
    "image_size",
    "precision",
    "seed",
    "min_word_count",
    "min_vocabulary",
    "checkpoint_minutes",
)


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
) -> Path:
    """Train a model, or resume its training, and return `output`, which then holds the best checkpoint as a model.

    Args:
        recipe: The name of a bundled recipe, or a YAML file.
        data: One data set or several, each as `load_captions` takes it, with `images` and the columns.
        overrides: Settings that replace the recipe's, by dotted name: `{"stages.scst.epochs": 1}`.
        from_model: A model to fine-tune. Its architecture and backbone stand in for the recipe's.
        push_to_hub: A repository's id, to upload the finished model to.
        features: Region features, for a recipe with no backbone: a TSV file, or a folder of TSV, .npy or .npz files.
    """
    overrides = dict(overrides or {})
    if push_to_hub is not None:
        check_destination(push_to_hub)
    settings = load_recipe(os.fspath(recipe), overrides, finetuning=from_model is not None)
    if from_model is None:
        if not settings.model:
            raise InputError(f"The recipe {os.fspath(recipe)} describes no model: name one to tune with --from-model.")
        make_config(settings.model)  # a typo should not wait for the data
    if from_model is not None and (
        fixed := [key for key in overrides if key.split(".")[0] in ("model", "generation", "backbone", "image_size")]
    ):
        raise InputError(f"{fixed[0]} cannot be set when fine-tuning: the model keeps its own.")
    sources = [data] if isinstance(data, str | os.PathLike) else list(data)
    if not sources:
        raise InputError("Give at least one data set to train on.")
    datasets: dict[str, DatasetDict] = {}
    for source in sources:
        name = Path(os.path.abspath(source)).name
        name += f" ({len(datasets) + 1})" if name in datasets else ""
        datasets[name] = load_splits(
            source, images, Choices(image_column, caption_column), need_images=features is None
        )
    # A short trial of a recipe is a short trial of its teacher too.
    for_teacher = {k: v for k, v in overrides.items() if k in ("epochs", "max_steps") or k.startswith("model.")}
    regions = None if features is None else RegionFiles(features)
    with make_accelerator(settings, Path(output)) as accelerator, claimed(Path(output), accelerator):
        _Run(settings, datasets, regions, Path(output), accelerator, from_model, for_teacher).finish()
    if push_to_hub is not None and accelerator.is_main_process:
        logger.info(f"The model is in {os.fspath(output)}, and goes to {push_to_hub} now.")
        logger.info(push(output, push_to_hub))
    return Path(output)


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= _flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


class _Run:
    def __init__(
        self,
        recipe: Recipe,
        datasets: dict[str, DatasetDict],
        regions: RegionFiles | None,
        output: Path,
        accelerator: Accelerator,
        from_model: PathLike | None,
        for_teacher: Mapping[str, Any],
    ) -> None:
        self.recipe, self.datasets, self.output, self.accelerator = recipe, datasets, output, accelerator
        self.regions, self.from_model, self.for_teacher = regions, from_model, for_teacher
        self.settings = _flatten(recipe.model_dump(mode="json", exclude=_FREE_SETTINGS))
        self.settings["from_model"] = None if from_model is None else os.fspath(from_model)
        self.settings["precision"] = accelerator.mixed_precision

        splitter = make_tokenizer()
        texts = [group for name, data in datasets.items() for group in choose_split(data, "train", name)["captions"][:]]
        self.words = [[tuple(words) for text in group if (words := split_words(splitter, text))] for group in texts]
        captions = [caption for group in self.words for caption in group]
        torch.manual_seed(recipe.seed)
        if from_model is None:
            self.model, self.processor = new_captioner(recipe, captions, regions)
        else:
            self.model, self.processor = grown_captioner(load_model(from_model, "cpu"), recipe, captions)
        self.model.to(accelerator.device)  # type: ignore[arg-type]
        use_backend(self.model, self.processor, recipe.backend)
        self.parser = (
            load_parser(recipe.parser, recipe.parser_model) if hasattr(self.model.config, "box_level") else None
        )

        cache = feature_source(self.model, self.processor, regions, compute_dtype(accelerator))
        for name, stage in recipe.stages.items():
            if (
                stage.scheduled_sampling
                and "scheduled_sampling" not in inspect.signature(self.model.forward).parameters
            ):
                raise InputError(f"The stage {name} has scheduled_sampling, which needs an autoregressive model.")
            if stage.transform and regions is not None:
                raise InputError(f"The stage {name} has a transform, which needs photos and not region features.")
        self.cache, self.features = cache, self._training_features(cache)
        self.validation: dict[str, CachedSplit] = {
            name: cache_split(data["validation"], cache)
            for name, data in datasets.items()
            if len(data.get("validation", ())) > 1
        }
        if not self.validation:
            logger.warning("The data has no validation split of two images or more, so the last checkpoint is kept.")
        content = json.dumps([[path.stem for path in self.features], self.words])
        self.settings["data"] = hashlib.sha256(content.encode()).hexdigest()[:16]
        self.checkpoint = Checkpoint.open(output / "training" / "checkpoint.safetensors")

    def _training_features(self, cache: FeatureCache | RegionFiles) -> list[Path]:
        return [path for data in self.datasets.values() for path in cache_split(data["train"], cache).features]

    def finish(self) -> None:
        checkpoint, progress = self.checkpoint, self.checkpoint.progress
        left = [name for name, stage in self.recipe.stages.items() if stage.epochs and name not in progress.finished]
        checkpoint.check(self.settings, next(iter(left), None))
        if progress.settings:
            logger.info(f"Resuming the run in {self.output}.")
        else:
            self._start()
        trainer = Trainer(self.accelerator, self.model, self.recipe, checkpoint, self._validate)
        for name in left:
            checkpoint.begin(name, self.settings)
            trainer.run(name, *self._objective(self.recipe.stages[name]))
        self.model.load_trained_state(checkpoint.best)
        if self.accelerator.is_main_process:
            images = {name: len(data["train"]) for name, data in self.datasets.items()}
            write_model(self.model, self.processor, self.output, self.recipe, progress, images)

    def _start(self) -> None:
        if self.from_model is not None:
            return
        name, source = self.recipe.start_from, None
        if name is not None:
            source = self.teacher if name == "teacher" else self._load(name)
            inherit(self.model, source[0])
        if not self.model.config.on_grid:
            return
        sample = random.Random(0).sample(self.features, min(1000, len(self.features)))
        self.model.encoder.calibrate(torch.stack([load_features(path) for path in sample]))
        if source is not None and source[0].config.on_grid:
            encoder, same_shape = source[0].encoder, self.model.encoder.positions.weight.is_same_size
            if same_shape(encoder.positions.weight) and (theirs := self._features_of(source)) != self.features:
                align(self.model.encoder, encoder, self.features, theirs)

    def _load(self, name: str) -> Captioner:
        captioner = load_model(name, self.accelerator.device)
        use_backend(*captioner, self.recipe.backend)
        return captioner

    def _features_of(self, captioner: Captioner) -> list[Path]:
        return self._training_features(feature_source(*captioner, self.regions, compute_dtype(self.accelerator)))

    @cached_property
    def teacher(self) -> Captioner:
        """A trained model, or one trained here first, from a recipe, on the same data and features."""
        name = str(self.recipe.teacher)
        if name in recipe_names() or name.endswith((".yaml", ".yml")):
            known = {f"model.{field.name}" for field in fields(CaptionConfig)}  # what all families share
            overrides = {k: v for k, v in self.for_teacher.items() if k in known or not k.startswith("model.")}
            overrides |= {key: getattr(self.recipe, key) for key in _SHARED_WITH_TEACHER}
            logger.info(f"Training the teacher, {name}.")
            folder = self.output / "training" / "teacher"
            with claimed(folder, self.accelerator):
                _Run(
                    load_recipe(name, overrides), self.datasets, self.regions, folder, self.accelerator, None, {}
                ).finish()
            name = str(folder)
        return self._load(name)

    def _objective(self, stage: Stage) -> tuple[nn.Module, list[Example]]:
        human = [Example(View(path), words) for path, words in zip(self.features, self.words, strict=True) if words]
        examples = human * stage.human_passes
        if stage.objective == "scst":
            return SelfCritical(self.model, stage, human), examples
        if stage.teacher_captions:
            examples += distil(self.teacher, self._features_of(self.teacher), self.features, stage, self.accelerator)
        with self.accelerator.main_process_first():  # the others then find the trees stored
            targets = Targets(examples, self.model.config, self.parser)
        return CrossEntropy(self.model, stage, targets, self._transform(stage)), examples

    def _transform(self, stage: Stage) -> Transform | None:
        if stage.transform is None or not isinstance(self.cache, FeatureCache):
            return None
        splits = (data["train"].cast_column("image", Image(decode=False)) for data in self.datasets.values())
        images = (image for split in splits for image in split["image"][:])
        return Transform(stage.transform, self.cache, dict(zip(self.features, images, strict=True)))

    def _validate(self) -> dict[str, Any]:
        """Each data set's scores, and their CIDEr averaged over all images."""
        scores: dict[str, Any] = {}
        for name, split in self.validation.items():
            rows = [group[0] for group in caption_features(self.model, self.processor, split.features)]
            scores[name] = Statistics.of([row["caption"] for row in rows], split.captions).scores() | {
                "images": len(rows)
            }
        images = sum(each["images"] for each in scores.values())
        cider = sum(each["cider"] * each["images"] for each in scores.values()) / images if images else None
        return {"cider": cider, "scores": scores}

"""Train the variants of BoFiCap that its paper compares, and have each caption the test images."""

import json
from dataclasses import dataclass, fields
from itertools import dropwhile
from pathlib import Path
from typing import Any

from hf_caption import CaptionNAICConfig
from hf_caption.data.splits import CachedSplit
from hf_caption.files import write_text
from hf_caption.hub.bundled import load_model
from hf_caption.inference.runtime import use_backend
from hf_caption.training import train
from hf_caption.training.building import ModelAndProcessor
from hf_caption.training.loop.checkpoint import Checkpoint
from hf_caption.training.recipe import load_recipe
from scripts.studies.study import captions_of, load_held_out

VARIANTS: dict[str, dict[str, Any]] = {
    "full": {},  # it comes first, and trains the teacher of the others
    "level-1": {"model.box_level": 1},
    "level-2": {"model.box_level": 2},
    "naic": {},
    "na-alone": {"model.fill_modes": ["na"]},
    "sa-alone": {"model.fill_modes": ["sa"]},
    "joint": {"model.imitation": False},
    "reveal": {"model.imitation": False, "model.sa_inputs": "reveal"},
}
_SCORED_BEFORE_SCST = ("full", "na-alone", "sa-alone", "joint", "reveal")
WAYS: dict[str, dict[str, Any]] = {"na": {"mode": "na"}, "sa": {"mode": "sa"}, "plain": {}}
WAYS |= {f"beam-{beams}": {"num_beams": beams} for beams in (1, 3)}


@dataclass
class Variants:
    recipe: str
    overrides: dict[str, Any]
    data: list[str]
    features: str | None
    output: Path
    splits: list[CachedSplit] | None = None  # the test splits, once a model has said which features they need

    def folder(self, name: str, seed: int | None) -> Path:
        """A seed of None is the recipe's own."""
        return self.output / (name if seed is None else f"{name}-seed-{seed}")

    def model(self, name: str, seed: int | None) -> ModelAndProcessor:
        return load_model(self._teacher(seed) if name == "teacher" else self.folder(name, seed))

    def _teacher(self, seed: int | None) -> str | None:
        own = self.folder("full", seed) / "training" / "teacher"
        return str(own) if own.exists() else load_recipe(self.recipe, self.overrides).teacher

    def train(self, name: str, seed: int | None) -> None:
        overrides = self.overrides | VARIANTS[name] | ({} if seed is None else {"seed": seed})
        if name != "full":
            overrides["teacher"] = self._teacher(seed)
        if name == "naic":  # it has none of the settings for boxes
            known = {field.name for field in fields(CaptionNAICConfig)}
            settings = load_recipe(self.recipe, self.overrides).model
            overrides["model"] = {key: settings[key] for key in settings if key in known} | {"type": "caption_naic"}
        if name in _SCORED_BEFORE_SCST and not self._early_file(name, seed).exists():
            self._train_until_scst(name, seed, overrides)
        train(self.recipe, self.data, self.folder(name, seed), overrides=overrides, features=self.features)

    def _train_until_scst(self, name: str, seed: int | None, overrides: dict[str, Any]) -> None:
        """Keep the captions of that point, unless the run is past it."""
        stages, folder = load_recipe(self.recipe, overrides).stages, self.folder(name, seed)
        later = list(dropwhile(lambda stage: stages[stage].objective != "scst", stages))
        if Checkpoint.open(folder / "training" / "checkpoint.safetensors").progress.stage in later:
            return
        paused = {f"stages.{stage}.epochs": 0 for stage in later}
        train(self.recipe, self.data, folder, overrides=overrides | paused, features=self.features)
        captioner = load_model(folder)
        captions = {way: self.captions(captioner, way) for way in captioner[0].config.fill_modes}
        write_text(self._early_file(name, seed), json.dumps(captions))

    def _early_file(self, name: str, seed: int | None) -> Path:
        return self.folder(name, seed) / "training" / "captions-before-scst.json"

    def early_captions(self, name: str, seed: int | None, way: str) -> list[list[str]] | None:
        path = self._early_file(name, seed)
        return json.loads(path.read_text(encoding="utf-8"))[way] if path.exists() else None

    def test_splits(self, captioner: ModelAndProcessor) -> list[CachedSplit]:
        if self.splits is None:  # their features are of the kind that was trained on
            use_backend(*captioner, load_recipe(self.recipe, self.overrides).backend)
            self.splits = list(load_held_out(self.data, "test", captioner, self.features).values())
        return self.splits

    def captions(self, captioner: ModelAndProcessor, way: str) -> list[list[str]]:
        """For each test split."""
        return [captions_of(captioner, split, **WAYS[way]) for split in self.test_splits(captioner)]

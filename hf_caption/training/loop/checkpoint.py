"""A run's whole state in one safetensors file, which is replaced atomically. Nothing in it is pickled."""

import hashlib
import json
import logging
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor
from torch.optim import Optimizer

from ...core.errors import InputError
from ...files import PathLike, atomically
from ...models.integration.folders import give_usual_mode
from ..recipe import Recipe, Stage

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
# These may change when a run resumes.
_FREE_SETTINGS = {"checkpoint_minutes", "tensorboard", "license", "refine_names", "thresholds"}


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= _flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]


def run_settings(recipe: Recipe, from_model: PathLike | None, precision: str, data: str) -> dict[str, Any]:
    """By dotted name, all that shapes a run's weights."""
    settings = _flatten(recipe.model_dump(mode="json", exclude=_FREE_SETTINGS))
    return settings | {"from_model": from_model and os.fspath(from_model), "precision": precision, "data": data}


@dataclass
class Progress:
    settings: dict[str, Any]  # by dotted name: all that has shaped the weights so far
    finished: list[str] = field(default_factory=list)  # stages
    step: int = 0  # of the stage under way; 0 between stages
    stage: str | None = None  # the latest to begin
    history: list[dict[str, Any]] = field(default_factory=list)  # a row for each validation
    best: dict[str, Any] | None = None  # the row of the best weights
    scaler: dict[str, Any] = field(default_factory=dict)  # fp16's loss scale


@dataclass
class Checkpoint:
    path: Path
    progress: Progress
    weights: dict[str, Tensor] = field(default_factory=dict)
    best: dict[str, Tensor] = field(default_factory=dict)
    optimizer: dict[str, Tensor] = field(default_factory=dict)

    @classmethod
    def open(cls, path: Path) -> "Checkpoint":
        """The saved run, or a new one."""
        if not path.exists():
            return cls(path, Progress({}))
        try:
            with safe_open(path, "pt") as file:
                metadata, names = file.metadata(), file.keys()
                if int(metadata["format_version"]) > FORMAT_VERSION:
                    raise InputError(f"{path} has format version {metadata['format_version']}: upgrade hf-caption.")
                checkpoint = cls(path, Progress(**json.loads(metadata["progress"])))
                for name in names:
                    part, key = name.split("/", 1)
                    getattr(checkpoint, part)[key] = file.get_tensor(name).clone()
        except SafetensorError as error:
            raise InputError(
                f"The checkpoint {path} is damaged ({error}): restore it, or choose another output."
            ) from None
        return checkpoint

    def _binding(self, settings: dict[str, Any], stage: str | None) -> dict[str, Any]:
        """Settings bind once they have shaped the weights, so a stage may change until it starts."""
        begun = tuple(f"stages.{name}." for name in (*self.progress.finished, stage))
        return {key: value for key, value in settings.items() if not key.startswith("stages.") or key.startswith(begun)}

    def begin(self, stage: str, settings: dict[str, Any]) -> None:
        self.progress.stage, self.progress.settings = stage, self._binding(settings, stage)

    def stages_left(self, recipe: Recipe, settings: dict[str, Any]) -> list[str]:
        """The stages that are still to run, if these are the settings that the run began with."""
        left = [name for name, stage in recipe.stages.items() if stage.epochs and name not in self.progress.finished]
        self._check(settings, next(iter(left), None))
        if self.progress.settings:
            logger.info(f"Resuming the run in {self.path.parent.parent}.")
        return left

    def _check(self, settings: dict[str, Any], next_stage: str | None) -> None:
        """Refuse to resume with other settings, and name them."""
        if not (old := self.progress.settings):
            return
        new = self._binding(settings, self.progress.stage)
        # A setting that a later release adds has its default in a resumed run, so only the model's can be new.
        # One that a release has dropped no longer binds.
        keys = [key for key in old if not key.startswith("stages.") or key.rpartition(".")[2] in Stage.model_fields]
        keys += [key for key in new if key.startswith(("model.", "generation.")) and key not in old]
        changed = [
            f"{key} was {old.get(key)!r} and is now {new.get(key)!r}" for key in keys if old.get(key) != new.get(key)
        ]
        if self.progress.step and next_stage != self.progress.stage:
            changed.append(f"it stopped in the stage {self.progress.stage}, and the recipe goes on with {next_stage}")
        if changed:
            raise InputError(
                f"Cannot resume the run in {self.path.parent.parent}: {'; '.join(changed)}. "
                "Restore the settings, or choose another output folder."
            )

    def save(self) -> None:
        tensors = {
            f"{part}/{name}": value.detach().to("cpu", copy=True).contiguous()
            for part in ("weights", "best", "optimizer")
            for name, value in getattr(self, part).items()
        }
        for leftover in self.path.parent.glob(f".{self.path.name}.*"):  # of a run that was killed while saving
            leftover.unlink()
        metadata = {"format_version": str(FORMAT_VERSION), "progress": json.dumps(asdict(self.progress))}
        try:
            with atomically(self.path, sync=True) as scratch:
                save_file(tensors, scratch, metadata)
                give_usual_mode(scratch)
        except (OSError, SafetensorError) as error:
            raise OSError(
                f"Cannot write {self.path} ({error}). The last checkpoint is kept: free space and run again."
            ) from error

    def keep_optimizer(self, optimizer: Optimizer) -> None:
        state = optimizer.state_dict()["state"]
        self.optimizer = {f"{index}/{name}": value for index, values in state.items() for name, value in values.items()}

    def restore_optimizer(self, optimizer: Optimizer) -> None:
        state: dict[int, dict[str, Tensor]] = {}
        for key, value in self.optimizer.items():
            index, name = key.split("/")
            state.setdefault(int(index), {})[name] = value
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})

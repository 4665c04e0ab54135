"""A run's whole state in one safetensors file, which is replaced atomically. Nothing in it is pickled."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor
from torch.optim import Optimizer

from ..files import atomically

FORMAT_VERSION = 1


@dataclass
class Progress:
    settings: dict[str, Any]  # by dotted name: all that has shaped the weights so far
    finished: list[str] = field(default_factory=list)  # stages
    step: int = 0  # of the first stage that is not finished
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
    def open(cls, path: Path, settings: dict[str, Any]) -> "Checkpoint":
        """The saved run, or a new one. A run made with other settings is refused."""
        if not path.exists():
            return cls(path, Progress({}))
        try:
            with safe_open(path, "pt") as file:
                metadata, names = file.metadata(), file.keys()
                if int(metadata["format_version"]) > FORMAT_VERSION:
                    raise ValueError(f"{path} has format version {metadata['format_version']}: upgrade hf-caption.")
                checkpoint = cls(path, Progress(**json.loads(metadata["progress"])))
                for name in names:
                    part, key = name.split("/", 1)
                    getattr(checkpoint, part)[key] = file.get_tensor(name).clone()
        except SafetensorError as error:
            raise ValueError(
                f"The checkpoint {path} is damaged ({error}): restore it, or choose another output."
            ) from None
        saved = checkpoint.progress.settings
        if changed := [
            f"{k} was {v!r} and is now {settings.get(k)!r}" for k, v in saved.items() if settings.get(k) != v
        ]:
            raise ValueError(
                f"Cannot resume the run in {path.parent.parent}: {'; '.join(changed)}. "
                "Restore the settings, or choose another output folder."
            )
        return checkpoint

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

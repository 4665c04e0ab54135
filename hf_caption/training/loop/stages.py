"""The one training loop, which runs a stage for every family and objective."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list, send_to_device
from torch import nn
from tqdm import tqdm

from ...models.base.modeling_base import CaptionModel
from ..recipe import Recipe, Stage
from .batches import Batch, Batches
from .checkpoint import Checkpoint
from .objectives import Objective

logger = logging.getLogger(__name__)

_COLLAPSE = 0.5  # a stage has collapsed if its CIDEr is under this share of the best so far
_EPOCH_SAVE_SECONDS = 30  # an epoch ends with a checkpoint, unless there has just been one


def learning_rate(stage: Stage, step: int, steps: int) -> float:
    """`stage.learning_rate` is the peak, reached at the end of the warm-up."""
    # A linear schedule must have time to come down again, however small the data set.
    warmup = max(1, min(stage.warmup_steps, steps // 4) if stage.schedule == "linear" else stage.warmup_steps)
    if step < warmup:
        return stage.learning_rate * (step + 1) / warmup
    if stage.schedule == "linear":
        return stage.learning_rate * (steps - step) / (steps - warmup)
    return stage.learning_rate * (math.sqrt(warmup / (step + 1)) if stage.schedule == "noam" else 1)


@dataclass
class StageRunner:
    accelerator: Accelerator
    model: CaptionModel
    recipe: Recipe
    checkpoint: Checkpoint
    validate: Callable[[], dict[str, Any]]  # scores the model; a higher "cider" is better

    def run(self, name: str, objective: Objective, examples: Sequence[Any]) -> None:
        """Train a stage from where the checkpoint left it. A new stage starts from the best weights so far."""
        stage, checkpoint, progress = self.recipe.stages[name], self.checkpoint, self.checkpoint.progress
        if weights := checkpoint.weights if progress.step else checkpoint.best:
            self.model.load_trained_state(weights)
        batches = Batches(stage, f"{self.recipe.seed} {name}", examples, objective.load, self.accelerator)
        prepared, optimizer = self._prepare(objective, stage)
        per_epoch, steps = batches.per_epoch, batches.steps
        quiet, saved_at = not self.accelerator.is_main_process, time.monotonic()
        means: dict[str, float] = {}

        with (
            tqdm(desc=name, initial=progress.step, total=steps, unit="step", disable=quiet, mininterval=1) as bar,
            closing(batches.starting_at(progress.step)) as coming,
        ):
            while name not in progress.finished:
                epoch, place = divmod(progress.step, per_epoch)
                for group in optimizer.param_groups:
                    group["lr"] = learning_rate(stage, progress.step, steps)
                elapsed = epoch / max(1, (steps - 1) // per_epoch)
                figures = self._step(name, prepared, optimizer, next(coming), elapsed)
                progress.step += 1
                self.accelerator.log({f"{name}/{key}": value for key, value in figures.items()}, step=progress.step)
                means = {key: 0.95 * means.get(key, value) + 0.05 * value for key, value in figures.items()}
                bar.set_postfix(means, refresh=False)
                bar.update()

                epoch_ends = place + 1 == per_epoch or progress.step == steps
                if epoch_ends and (self._end_epoch(name, epoch + 1) or progress.step == steps):
                    progress.finished.append(name)
                    progress.step = 0
                interval = min(60 * self.recipe.checkpoint_minutes, _EPOCH_SAVE_SECONDS if epoch_ends else math.inf)
                if name in progress.finished or time.monotonic() - saved_at >= interval:
                    self._save(optimizer)
                    saved_at = time.monotonic()
        self.accelerator.free_memory()

    def _prepare(self, objective: nn.Module, stage: Stage) -> tuple[nn.Module, torch.optim.Optimizer]:
        trained = [weight for weight in self.model.parameters() if weight.requires_grad]
        groups = [
            {"params": [weight for weight in trained if weight.ndim > 1], "weight_decay": stage.weight_decay},
            {"params": [weight for weight in trained if weight.ndim <= 1], "weight_decay": 0.0},
        ]
        optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), eps=1e-9, fused=True)
        if self.checkpoint.progress.step:
            self.checkpoint.restore_optimizer(optimizer)
        if self.accelerator.scaler is not None and self.checkpoint.progress.scaler:
            self.accelerator.scaler.load_state_dict(self.checkpoint.progress.scaler)
        return self.accelerator.prepare(objective, optimizer)

    def _step(
        self, name: str, objective: nn.Module, optimizer: torch.optim.Optimizer, batch: Batch, elapsed: float
    ) -> dict[str, float]:
        accelerator, step = self.accelerator, self.checkpoint.progress.step
        torch.manual_seed(batch.seed)
        for part in batch.parts:
            inputs = send_to_device(part.inputs, accelerator.device, non_blocking=accelerator.device.type == "cuda")
            with nullcontext() if part is batch.parts[-1] else accelerator.no_sync(objective):
                loss, figures = objective(inputs, elapsed)
                accelerator.backward(loss * part.weight)
        norm = accelerator.clip_grad_norm_(self.model.parameters(), 1.0)
        if accelerator.scaler is not None or norm.isfinite():
            optimizer.step()
        else:
            logger.warning(f"Step {step + 1} of {name} is skipped: its gradient is not finite.")
        optimizer.zero_grad()
        return {key: value.item() for key, value in figures.items()}

    def _end_epoch(self, name: str, epoch: int) -> bool:
        """Validate, keep the weights if they are the best, and say whether the stage has run out of patience."""
        progress = self.checkpoint.progress
        self.model.eval()
        row = broadcast_object_list([{"stage": name, "epoch": epoch, **self.validate()}])[0]
        progress.history.append(row)
        before = (progress.best and progress.best["cider"]) or 0.0
        has_collapsed = row["cider"] is not None and row["cider"] < _COLLAPSE * before
        stage = self.recipe.stages[name]
        if (stage.keeps_last or (stage.always_kept and epoch == 1)) and not has_collapsed:
            progress.best = None
        if progress.best is None or row["cider"] is None or row["cider"] >= progress.best["cider"]:
            progress.best = row
            self.checkpoint.best = {
                key: value.to("cpu", copy=True) for key, value in self.model.trained_state().items()
            }
        if row["cider"] is not None:
            self.accelerator.log({f"{name}/validation_cider": row["cider"]}, step=progress.step)
            each = ", ".join(f"{data} {scores['cider']:.1f}" for data, scores in row["scores"].items())
            logger.info(f"{name}, epoch {epoch}: validation CIDEr {row['cider']:.1f} ({each})")
        if "named" in row:
            logger.info(f"{name}, epoch {epoch}: {row['named']:.1f}% named, {row['named_kind']:.1f}% of the right kind")
        if has_collapsed:
            logger.warning(
                f"The stage {name} has collapsed: validation CIDEr fell from {before:.1f} to {row['cider']:.1f}. "
                f"Lower stages.{name}.learning_rate. The best weights so far are kept."
            )
        assert progress.best is not None
        since_best = epoch - (progress.best["epoch"] if progress.best["stage"] == name else 0)
        return since_best >= (stage.patience or math.inf)

    def _save(self, optimizer: torch.optim.Optimizer) -> None:
        checkpoint = self.checkpoint
        checkpoint.weights, checkpoint.optimizer = {}, {}
        if checkpoint.progress.step:  # between stages, only the best weights matter
            checkpoint.weights = self.model.trained_state()
            checkpoint.keep_optimizer(optimizer)
        if self.accelerator.scaler is not None:
            checkpoint.progress.scaler = self.accelerator.scaler.state_dict()
        if self.accelerator.is_main_process:
            checkpoint.save()

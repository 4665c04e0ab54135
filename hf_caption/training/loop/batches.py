"""Which examples each step of a stage takes. They are loaded ahead, so that the device does not wait for them.

All randomness is seeded by the stage and the step, so a resumed run matches an unbroken one with no saved state.
"""

import math
import random
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from accelerate import Accelerator
from accelerate.utils import recursively_apply

from ...prefetching import loading_threads, prefetched
from ..recipe import Stage

Load = Callable[[Sequence[Any], random.Random], Any]


class Part(NamedTuple):
    inputs: Any  # as the objective loaded them
    weight: float  # of its loss


class Batch(NamedTuple):
    """One process's share of a step, in the stage's `accumulation` parts."""

    seed: int  # for torch
    parts: list[Part]


class Batches:
    def __init__(self, stage: Stage, seed: str, examples: Sequence[Any], load: Load, accelerator: Accelerator) -> None:
        self.stage, self.seed, self.examples, self.load = stage, seed, examples, load
        self.process, self.processes = accelerator.process_index, accelerator.num_processes
        self.device = accelerator.device
        self.per_epoch = math.ceil(len(examples) / stage.batch_size)
        steps = self.per_epoch * max(stage.epochs, math.ceil(stage.min_steps / self.per_epoch))
        self.steps = min(steps, stage.max_steps or steps)

    def starting_at(self, step: int) -> Generator[Batch, None, None]:
        threads = 0 if self.stage.transform else loading_threads(self.device)  # a transform runs the backbone
        return prefetched(self._load, self._draw(step), threads)

    def _draw(self, first_step: int) -> Iterator[tuple[int, list[Any]]]:
        size = self.stage.batch_size
        for step in range(first_step, self.steps):
            epoch, place = divmod(step, self.per_epoch)
            if place == 0 or step == first_step:
                order = random.Random(f"{self.seed} {epoch}").sample(self.examples, len(self.examples))
            yield step, order[place * size : (place + 1) * size]

    def _load(self, drawn: tuple[int, list[Any]]) -> Batch:
        step, examples = drawn
        generator = random.Random(f"{self.seed} {step} {self.process}")
        batch = Batch(generator.getrandbits(63), [])
        for part in range(self.stage.accumulation):
            mine = examples[self.process + part * self.processes :: self.stage.accumulation * self.processes]
            inputs = self.load(mine or examples[:1], generator)  # an idle process joins at weight 0
            batch.parts.append(Part(self._pinned(inputs), len(mine) * self.processes / len(examples)))
        return batch

    def _pinned(self, inputs: Any) -> Any:
        """From pinned memory, a GPU copies while it computes."""
        if self.device.type != "cuda":
            return inputs
        with torch.cuda.device(self.device):  # a new thread starts on the first GPU
            return recursively_apply(torch.Tensor.pin_memory, inputs)

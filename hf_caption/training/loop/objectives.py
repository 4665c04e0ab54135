"""What a training step minimises. Each is a module around the model, so that Accelerate can distribute it."""

import random
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...core.tokens import UNK
from ...data.features import batch_features
from ...models.base.modeling_base import CaptionModel
from ..collator import CaptionCollator
from ..examples import Example
from ..recipe import Stage
from ..student import Student
from .rewards import Reward, Targets
from .transforms import Transform

Figures = dict[str, Tensor]


class Objective(nn.Module):
    """`load` reads a batch, in a thread of its own. `forward` takes it on the device, and gives a loss and figures."""

    def load(self, examples: Sequence[Any], generator: random.Random) -> Any:
        raise NotImplementedError


class CrossEntropy(Objective):
    """The model's own loss on the examples' captions."""

    def __init__(
        self, model: CaptionModel, stage: Stage, collator: CaptionCollator, transform: Transform | None = None
    ) -> None:
        super().__init__()
        self.model, self.stage, self.collator, self.transform = model, stage, collator, transform

    def load(self, examples: Sequence[Example], generator: random.Random) -> dict[str, Any]:
        count, captions = self.stage.captions_per_image, []
        for example in examples:  # with repeats only where an image has too few
            captions += (generator.sample(example.captions, len(example.captions)) * count)[:count]
        views: list[Any] = [example.view for example in examples]
        if self.transform is None:
            features = [view.load() for view in views]
        else:  # a recipe allows one only on photos
            features = self.transform([view.features for view in views], generator)
        return batch_features(features) | self.collator.text_batch(captions)

    def forward(self, batch: dict[str, Any], elapsed: float = 0) -> tuple[Tensor, Figures]:
        """`elapsed` rises by epoch, from 0 in the stage's first to 1 in its last."""
        if self.stage.scheduled_sampling:
            batch = batch | {"scheduled_sampling": self.stage.scheduled_sampling * elapsed}
        output = self.model.train()(**batch, output_logits=False)
        return output.loss, output.losses


class SelfCritical(Objective):
    """SCST: each sample's baseline is the mean reward of its image's other samples."""

    def __init__(self, model: CaptionModel, stage: Stage, examples: Sequence[Example]) -> None:
        super().__init__()
        self.model, self.stage = model, stage
        self.reward = Reward(model.config.vocabulary or (), stage, examples)

    def load(self, examples: Sequence[Example], generator: random.Random) -> tuple[dict[str, Any], Targets]:
        return batch_features([example.view.load() for example in examples]), self.reward.targets(examples)

    def forward(self, batch: tuple[dict[str, Any], Targets], elapsed: float = 0) -> tuple[Tensor, Figures]:
        (features, targets), samples = batch, self.stage.captions_per_image
        model = self.model.eval()  # with dropout, the samples would come from another model than the one scored
        rollouts = model.rollouts(model.encode(**features), samples)

        # The samples of all rollouts are scored at once: (images, rollouts * samples, positions).
        width = max(rollout.sequences.shape[1] for rollout in rollouts.values())
        padded = [F.pad(each.sequences, (0, width - each.sequences.shape[1])) for each in rollouts.values()]
        all_rewards = self.reward(torch.cat([each.unflatten(0, (-1, samples)) for each in padded], 1), targets)

        losses, figures = [], {}
        for (name, rollout), rewards in zip(rollouts.items(), all_rewards.split(samples, 1), strict=True):
            baselines = (rewards.sum(1, keepdim=True) - rewards) / (samples - 1)
            losses.append(-((rewards - baselines).flatten() * rollout.log_probs).mean())
            figures[f"{name}_reward"] = 100 * rewards.mean()
            figures[f"{name}_length"] = (rollout.sequences > UNK).sum(1).float().mean()
        return torch.stack(losses).sum(), figures


def make_objective(stage: Stage, student: Student, examples: Sequence[Example]) -> Objective:
    if stage.objective == "scst":
        return SelfCritical(student.model, stage, examples)
    with student.accelerator.main_process_first():  # the others then find the trees stored
        student.collator.prepare(caption for example in examples for caption in example.captions)
    transform = None if stage.transform is None else Transform.of(stage.transform, student.cache, student.materials)
    return CrossEntropy(student.model, stage, student.collator, transform)

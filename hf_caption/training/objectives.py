"""What a training step minimises. Each is a module around the model, so that Accelerate can distribute it."""

import random
from collections.abc import Sequence
from typing import Any

import torch
from accelerate.utils import send_to_device
from torch import Tensor, nn

from ..data.features import batch_features
from ..models.modeling_base import CaptionModel
from ..models.tokens import UNK
from .collator import CaptionCollator
from .examples import Example
from .recipe import Stage
from .rewards import Reward
from .student import Student
from .transforms import Transform

Figures = dict[str, Tensor]


class CrossEntropy(nn.Module):
    """The model's own loss on the examples' captions."""

    def __init__(
        self, model: CaptionModel, stage: Stage, collator: CaptionCollator, transform: Transform | None = None
    ) -> None:
        super().__init__()
        self.model, self.stage, self.collator, self.transform = model, stage, collator, transform

    def forward(
        self, examples: Sequence[Example], generator: random.Random, elapsed: float = 0
    ) -> tuple[Tensor, Figures]:
        """`elapsed` rises by epoch, from 0 in the stage's first to 1 in its last."""
        count, captions = self.stage.captions_per_image, []
        for example in examples:  # with repeats only where an image has too few
            captions += (generator.sample(example.captions, len(example.captions)) * count)[:count]
        views: list[Any] = [example.view for example in examples]
        if self.transform is None:
            features = [view.load() for view in views]
        else:  # a recipe allows one only on photos
            features = self.transform([view.features for view in views], generator)
        batch = batch_features(features) | self.collator.text_batch(captions)
        if self.stage.scheduled_sampling:
            batch["scheduled_sampling"] = self.stage.scheduled_sampling * elapsed
        output = self.model.train()(**send_to_device(batch, self.model.device), output_logits=False)
        return output.loss, output.losses


class SelfCritical(nn.Module):
    """SCST: each sample's baseline is the mean reward of its image's other samples."""

    def __init__(self, model: CaptionModel, stage: Stage, examples: Sequence[Example]) -> None:
        super().__init__()
        self.model, self.stage = model, stage
        self.reward = Reward(model.config.vocabulary or (), stage, examples)

    def forward(
        self, examples: Sequence[Example], generator: random.Random, elapsed: float = 0
    ) -> tuple[Tensor, Figures]:
        samples = self.stage.captions_per_image
        model = self.model.eval()  # with dropout, the samples would come from another model than the one scored
        memory = model.encode(**batch_features([example.view.load() for example in examples]))
        rollouts = model.rollouts(memory, samples)

        # An image's references are prepared once, for the samples of all rollouts.
        groups = [rollout.sequences.unflatten(0, (-1, samples)).tolist() for rollout in rollouts.values()]
        by_image = [[ids for group in image for ids in group] for image in zip(*groups, strict=True)]
        all_rewards = torch.tensor(list(map(self.reward, examples, by_image)), device=memory.states.device)

        losses, figures = [], {}
        for (name, rollout), rewards in zip(rollouts.items(), all_rewards.split(samples, 1), strict=True):
            baselines = (rewards.sum(1, keepdim=True) - rewards) / (samples - 1)
            losses.append(-((rewards - baselines).flatten() * rollout.log_probs).mean())
            figures[f"{name}_reward"] = 100 * rewards.mean()
            figures[f"{name}_length"] = (rollout.sequences > UNK).sum(1).float().mean()
        return torch.stack(losses).sum(), figures


def make_objective(stage: Stage, student: Student, examples: Sequence[Example]) -> nn.Module:
    if stage.objective == "scst":
        return SelfCritical(student.model, stage, examples)
    with student.accelerator.main_process_first():  # the others then find the trees stored
        student.collator.prepare(caption for example in examples for caption in example.captions)
    transform = None if stage.transform is None else Transform.of(stage.transform, student.cache, student.materials)
    return CrossEntropy(student.model, stage, student.collator, transform)

"""What a training step minimises. Each is a module around the model, so that Accelerate can distribute it."""

import random
from collections.abc import Sequence

import torch
from accelerate.utils import send_to_device
from torch import Tensor, nn

from ..data.features import batch_features
from ..metrics.cider import Cider
from ..metrics.fluency import dangles, repeats, slips
from ..metrics.ngrams import Counts, count_ngrams
from ..metrics.tokenizer import tokenize
from ..models.configuration import EOS, PAD, SPECIAL_TOKENS
from ..models.modeling_base import CaptionModel
from .examples import Example, Targets
from .recipe import Stage
from .transforms import Transform

Figures = dict[str, Tensor]
_END = SPECIAL_TOKENS[EOS]


class CrossEntropy(nn.Module):
    """The model's own loss on the examples' captions."""

    def __init__(self, model: CaptionModel, stage: Stage, targets: Targets, transform: Transform | None = None) -> None:
        super().__init__()
        self.model, self.stage, self.targets, self.transform = model, stage, targets, transform

    def forward(self, examples: Sequence[Example], chance: random.Random, elapsed: float = 0) -> tuple[Tensor, Figures]:
        """`elapsed` rises by epoch, from 0 in the stage's first to 1 in its last."""
        batch = self.targets.batch(examples, self.stage.captions_per_image, chance, self.transform)
        if self.stage.scheduled_sampling:
            batch["scheduled_sampling"] = self.stage.scheduled_sampling * elapsed
        output = self.model.train()(**send_to_device(batch, self.model.device), output_logits=False)
        return output.loss, output.losses


class SelfCritical(nn.Module):
    """SCST: each sample's baseline is the mean reward of its image's other samples.

    The reward is CIDEr-D against the human captions, with the end token counted as a word,
    less the stage's penalties for faults and for runs of words that no person wrote.
    """

    def __init__(self, model: CaptionModel, stage: Stage, examples: Sequence[Example]) -> None:
        super().__init__()
        self.model, self.stage = model, stage
        self.cider = Cider(map(self._references, examples))
        self.tokens = [tokenize(word) for word in model.config.vocabulary or ()]
        self.tokens[PAD], self.tokens[EOS] = [], [_END]

    @staticmethod
    def _references(example: Example) -> list[Counts]:
        return [count_ngrams([*tokenize(" ".join(caption)), _END]) for caption in example.captions]

    def rewards(self, example: Example, samples: Sequence[Sequence[int]]) -> list[float]:
        distinct = {tuple(ids): [token for index in ids for token in self.tokens[index]] for ids in samples}
        counted = [count_ngrams(tokens) for tokens in distinct.values()]
        scores, rewards = self.cider.score(counted, self._references(example)), {}
        for (ids, tokens), counts, score in zip(distinct.items(), counted, scores, strict=True):
            words = [token for token in tokens if token != _END]
            novel = sum(len(gram) in (2, 3) and gram not in self.cider.weights for gram in counts)
            faults = repeats(words) + dangles(words)
            rewards[ids] = score - self.stage.fault_penalty * faults - self.stage.novelty_penalty * novel
            rewards[ids] -= self.stage.slip_penalty * slips(words)
        return [rewards[tuple(ids)] for ids in samples]

    def forward(self, examples: Sequence[Example], chance: random.Random, elapsed: float = 0) -> tuple[Tensor, Figures]:
        samples = self.stage.captions_per_image
        model = self.model.eval()  # with dropout, the samples would come from another model than the one scored
        memory = model.encode(**batch_features([example.view.load() for example in examples]))
        losses, figures = [], {}
        for name, rollout in model.rollouts(memory, samples).items():
            groups = rollout.sequences.unflatten(0, (-1, samples)).tolist()
            rewards = rollout.log_probs.new_tensor([self.rewards(*pair) for pair in zip(examples, groups, strict=True)])
            advantages = rewards - (rewards.sum(1, keepdim=True) - rewards) / (samples - 1)
            losses.append(-(advantages.flatten() * rollout.log_probs).mean())
            figures[f"{name}_reward"] = 100 * rewards.mean()
        return torch.stack(losses).sum(), figures

"""What the families that write a word at a time share: the loss, search and rollouts."""

from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F

from .configuration import BOS, PAD
from .decoding import SearchOptions, search
from .layers import Memory
from .modeling_base import CaptionModel, CaptionOutput, GenerateOutput, Rollout
from .parallel import choose_words


class AutoregressiveModel(CaptionModel):
    """A family adds `start`, `read` and `reorder`."""

    options_class: ClassVar[type[SearchOptions]] = SearchOptions

    def start(self, memory: Memory) -> Any:
        """A cache that holds what is worked out once from the images, and no text yet."""
        raise NotImplementedError

    def read(self, tokens: Tensor, cache: Any, start: int = 0, real: Tensor | None = None) -> Tensor:
        """The states of a whole prefix, or of the one token at `start` when the cache holds the rest.

        Where `real` is given, the states at other positions mean nothing.
        """
        raise NotImplementedError

    def reorder(self, cache: Any, rows: Tensor) -> None:
        """Make row i of the cache's text what row `rows[i]` was."""
        raise NotImplementedError

    def forward(
        self,
        pixel_values: Tensor | None = None,
        image_features: Tensor | None = None,
        image_attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        output_logits: bool = True,
        scheduled_sampling: float = 0.0,
    ) -> CaptionOutput:
        """Predict each label from those before it; without labels, predict the first word.

        Args:
            labels: Word ids and the end token, padded with 0 or -100: (images * captions an image, positions).
            output_logits: False leaves out `logits`, which a training step does not need.
            scheduled_sampling: The share of input words to replace with samples from a first pass.
        """
        memory = self.encode(pixel_values, image_features, image_attention_mask)
        if labels is None:
            first = torch.full((len(memory.states), 1), BOS, device=memory.states.device)
            return CaptionOutput(logits=self.words.logits(self.read(first, self.start(memory))))
        labels = self.check_labels(labels, memory)
        inputs, real = shifted(labels), labels != PAD
        if scheduled_sampling:
            with torch.no_grad():
                states = self.read(inputs, self.start(memory))
                replaced = real & (torch.rand(labels.shape, device=labels.device) < scheduled_sampling)
                own, _ = choose_words(self.words.logits(states[replaced]), sample=True)
                inputs = shifted(labels.masked_scatter(replaced, own))
            torch.clear_autocast_cache()  # the weights that were cast just now carry no gradient
        states = self.read(inputs, self.start(memory), real=real)
        loss = self.words.loss(states[real], labels[real], self.config.label_smoothing)
        return CaptionOutput(
            loss=loss, logits=self.words.logits(states) if output_logits else None, losses={"words": loss}
        )

    def decode(self, memory: Memory, options: SearchOptions) -> GenerateOutput:
        stepper = _Stepper(self, memory, options.use_cache)
        return GenerateOutput(
            *search(stepper, len(memory.states), options, self.config.max_words, memory.states.device)
        )

    def rollouts(self, memory: Memory, samples: int) -> dict[str, Rollout]:
        with torch.no_grad():
            options = self.options_class(do_sample=True, num_return_sequences=samples)
            sequences = self.decode(memory, options).sequences
        sequences[:, self.config.max_words :] = PAD  # an end that the limit forced was no choice, and earns nothing
        states = self.read(shifted(sequences), self.start(memory), real=sequences != PAD)
        return {"words": Rollout(sequences, self.words.log_probs(states, sequences, may_end=True).sum(1))}


def shifted(labels: Tensor) -> Tensor:
    """The inputs from which these labels are predicted."""
    return F.pad(labels[:, :-1], (1, 0), value=BOS)


class _Stepper:
    """With no cache, each step redoes the prefix and the image keys, as the BoFiCap paper's baseline does."""

    def __init__(self, model: AutoregressiveModel, memory: Memory, use_cache: bool) -> None:
        self.model, self.memory = model, memory
        self.cache = model.start(memory) if use_cache else None

    def step(self, tokens: Tensor) -> Tensor:
        if self.cache is None:
            states = self.model.read(tokens, self.model.start(self.memory))
        else:
            states = self.model.read(tokens[:, -1:], self.cache, start=tokens.shape[1] - 1)
        return self.model.words.logits(states[:, -1])

    def reorder(self, rows: Tensor) -> None:
        if self.cache is not None:
            self.model.reorder(self.cache, rows)

"""The vanilla non-autoregressive captioner (the paper's NAIC): BoFiCap with a length in place of its boxes."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .configuration import BOS, EOS, PAD, CaptionNAICConfig
from .errors import InputError
from .layers import Decoder, Memory
from .modeling_base import CaptionModel, CaptionOutput, GenerateOutput, Rollout
from .options import Options
from .parallel import choose_words, mean_scores, sample_in_parallel


@dataclass(frozen=True, kw_only=True)
class NAICOptions(Options):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.do_sample or self.num_return_sequences > 1:
            raise InputError("NAIC gives one caption an image: it cannot honour do_sample or num_return_sequences.")


class CaptionNAICModel(CaptionModel):
    """Predicts a caption's length, then all of its words in one pass."""

    config: CaptionNAICConfig
    options_class = NAICOptions

    def __init__(self, config: CaptionNAICConfig) -> None:
        super().__init__(config)
        self.positions = nn.Embedding(config.max_words + 1, config.hidden_size)
        self.length_head = nn.Linear(config.hidden_size, config.max_words)  # lengths 1 and up
        self.decoder = Decoder(config, config.decoder_layers)
        self.post_init()

    def _length_logits(self, memory: Memory) -> Tensor:
        return self.length_head(memory.mean()).float()

    def _real(self, memory: Memory, max_words: int) -> Tensor:
        """(images, positions): true up to each image's most likely length."""
        lengths = self._length_logits(memory)[:, :max_words].argmax(1, keepdim=True) + 1
        return torch.arange(int(lengths.max()), device=lengths.device) < lengths

    def _states(self, memory: Memory, real: Tensor) -> Tensor:
        inputs = self.words.weight[BOS] + self.positions.weight[: real.shape[1]]
        return self.decoder(inputs.repeat(len(real), 1, 1), real[:, None, None], self.decoder.start(memory), real)

    def forward(
        self,
        pixel_values: Tensor | None = None,
        image_features: Tensor | None = None,
        image_attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        output_logits: bool = True,
    ) -> CaptionOutput:
        """The losses `length` and `words`; without labels, the logits at the predicted length."""
        memory = self.encode(pixel_values, image_features, image_attention_mask)
        if labels is None:
            return CaptionOutput(
                logits=self.words.logits(self._states(memory, self._real(memory, self.config.max_words)))
            )
        labels = self.check_labels(labels, memory)
        real = (labels != PAD) & (labels != EOS)
        states = self._states(memory, real)
        lengths = self._length_logits(memory).repeat_interleave(len(labels) // len(memory.states), 0)
        losses = {
            "length": F.cross_entropy(lengths, real.sum(1) - 1, reduction="sum") / real.sum(),
            "words": self.words.loss(states[real], labels[real], self.config.label_smoothing),
        }
        logits = self.words.logits(states) if output_logits else None
        return CaptionOutput(loss=losses["length"] + losses["words"], logits=logits, losses=losses)

    def decode(self, memory: Memory, options: NAICOptions) -> GenerateOutput:
        real = self._real(memory, options.word_limit(self.config))
        words, scores = choose_words(self.words.logits(self._states(memory, real)))
        return GenerateOutput(words * real, mean_scores(scores, real))

    def rollouts(self, memory: Memory, samples: int) -> dict[str, Rollout]:
        real = self._real(memory, self.config.max_words)
        return {"words": sample_in_parallel(self.words.logits(self._states(memory, real)), real, samples)}

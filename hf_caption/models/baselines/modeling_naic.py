"""The vanilla non-autoregressive captioner (the paper's NAIC): BoFiCap with a length in place of its boxes."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...core.errors import InputError
from ...core.options import Options
from ...core.tokens import BOS, EOS, PAD
from ..base.modeling_base import CaptionModel
from ..generation.parallel import choose_words, mean_scores, sample_in_parallel
from ..parts.configuration import CaptionNAICConfig
from ..parts.layers import Decoder
from ..parts.memory import Memory, per_row
from ..parts.outputs import CaptionOutput, Decoded, Rollout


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

    def _likeliest_mask(self, memory: Memory, max_words: int) -> Tensor:
        """(images, positions): true up to each image's most likely length."""
        lengths = self._length_logits(memory)[:, :max_words].argmax(1, keepdim=True) + 1
        return torch.arange(int(lengths.max()), device=lengths.device) < lengths

    def _states(self, memory: Memory, mask: Tensor) -> Tensor:
        inputs = self.words.weight[BOS] + self.positions.weight[: mask.shape[1]]
        return self.decoder(inputs.repeat(len(mask), 1, 1), mask[:, None, None], self.decoder.start(memory), mask)

    def forward(
        self,
        pixel_values: Tensor | None = None,
        image_features: Tensor | None = None,
        image_attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        output_logits: bool = True,
        *,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        return_dict: bool | None = None,
    ) -> CaptionOutput | tuple:
        """The losses `length` and `words`; without labels, the logits at the caption's or the predicted length."""
        memory = self.encode(pixel_values, image_features, image_attention_mask)
        captions = self.read_captions(memory, labels, input_ids, attention_mask)
        if captions is None:
            mask = self._likeliest_mask(memory, self.config.max_words)
        else:
            mask = (captions.tokens != PAD) & (captions.tokens != EOS)
        states = self._states(memory, mask)
        if captions is None or labels is None:
            return self.as_asked(CaptionOutput(logits=self.words.logits(states)), return_dict)

        length_logits = per_row(self._length_logits(memory), len(mask))
        losses = {
            "length": F.cross_entropy(length_logits, mask.sum(1) - 1, reduction="sum") / mask.sum(),
            "words": self.word_loss(states, captions.targets * mask, None),
        }
        logits = self.words.logits(states) if output_logits else None
        output = CaptionOutput(loss=losses["length"] + losses["words"], logits=logits, losses=losses)
        return self.as_asked(output, return_dict)

    def decode(self, memory: Memory, options: NAICOptions) -> Decoded:
        mask = self._likeliest_mask(memory, options.word_limit(self.config))
        words, scores = choose_words(self.words.logits(self._states(memory, mask)))
        return Decoded(words * mask, mean_scores(scores, mask))

    def sample_tokens(self, memory: Memory, samples: int) -> dict[str, Rollout]:
        mask = self._likeliest_mask(memory, self.config.max_words)
        return {"words": sample_in_parallel(self.words.logits(self._states(memory, mask)), mask, samples)}

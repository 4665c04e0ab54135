"""The autoregressive Transformer captioner: BoFiCap's teacher and baseline."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .configuration import BOS, PAD, CaptionTransformerConfig
from .decoding import SearchOptions, search
from .layers import Decoder, LayerCache, Memory, causal_mask
from .modeling_base import CaptionModel, CaptionOutput, GenerateOutput, Rollout


class CaptionTransformerModel(CaptionModel):
    """Writes a caption one word at a time, by greedy decoding, sampling or beam search."""

    config: CaptionTransformerConfig
    options_class = SearchOptions

    def __init__(self, config: CaptionTransformerConfig) -> None:
        super().__init__(config)
        self.positions = nn.Embedding(config.max_words + 1, config.hidden_size)
        self.decoder = Decoder(config, config.decoder_layers)
        self.post_init()

    def read(self, tokens: Tensor, cache: list[LayerCache], start: int = 0, real: Tensor | None = None) -> Tensor:
        """The states of a whole prefix, or of the one token at `start` when the cache holds the rest."""
        length = tokens.shape[1]
        states = self.words(tokens) + self.positions.weight[start : start + length]
        return self.decoder(states, causal_mask(length, tokens.device) if length > 1 else None, cache, real)

    def _predict(self, labels: Tensor, memory: Memory) -> Tensor:
        return self.read(F.pad(labels[:, :-1], (1, 0), value=BOS), self.decoder.start(memory), real=labels != PAD)

    def forward(
        self,
        pixel_values: Tensor | None = None,
        image_features: Tensor | None = None,
        image_attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        output_logits: bool = True,
    ) -> CaptionOutput:
        """Predict each label from those before it; without labels, predict the first word.

        Args:
            labels: Word ids and the end token, padded with 0 or -100: (images * captions an image, positions).
            output_logits: False leaves out `logits`, which a training step does not need.
        """
        memory = self.encode(pixel_values, image_features, image_attention_mask)
        if labels is None:
            blank = torch.full((len(memory.states), 1), BOS, device=memory.states.device)
            return CaptionOutput(logits=self.words.logits(self._predict(blank, memory)))
        labels = self.check_labels(labels, memory)
        states, real = self._predict(labels, memory), labels != PAD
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
            sequences = self.decode(memory, SearchOptions(do_sample=True, num_return_sequences=samples)).sequences
        sequences[:, self.config.max_words :] = PAD  # an end that the limit forced was no choice, and earns nothing
        states = self._predict(sequences, memory)
        return {"words": Rollout(sequences, self.words.log_probs(states, sequences, may_end=True).sum(1))}


class _Stepper:
    """With no cache, each step redoes the prefix and the image keys, as the paper's baseline does."""

    def __init__(self, model: CaptionTransformerModel, memory: Memory, use_cache: bool) -> None:
        self.model, self.memory = model, memory
        self.cache = model.decoder.start(memory) if use_cache else []

    def step(self, tokens: Tensor) -> Tensor:
        if self.cache:
            states = self.model.read(tokens[:, -1:], self.cache, start=tokens.shape[1] - 1)
        else:
            states = self.model.read(tokens, self.model.decoder.start(self.memory))
        return self.model.words.logits(states[:, -1])

    def reorder(self, rows: Tensor) -> None:
        for layer in self.cache:
            assert layer.text is not None
            layer.text = layer.text.index_select(1, rows)

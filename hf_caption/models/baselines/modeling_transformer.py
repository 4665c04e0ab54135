"""The autoregressive Transformer captioner: BoFiCap's teacher and baseline."""

from typing import NamedTuple

from torch import Tensor, nn

from ..base.autoregressive import AutoregressiveModel
from ..parts.configuration import CaptionTransformerConfig
from ..parts.layers import Decoder, LayerCache, causal_mask
from ..parts.memory import Candidates, Memory


class _Cache(NamedTuple):
    layers: list[LayerCache]
    candidates: Candidates | None


class CaptionTransformerModel(AutoregressiveModel):
    """Writes a caption one word at a time, by greedy decoding, sampling or beam search."""

    config: CaptionTransformerConfig

    def __init__(self, config: CaptionTransformerConfig) -> None:
        super().__init__(config)
        self.positions = nn.Embedding(config.max_words + 1, config.hidden_size)
        self.decoder = Decoder(config, config.decoder_layers)
        self.post_init()

    def start(self, memory: Memory) -> _Cache:
        return _Cache(self.decoder.start(memory), memory.candidates)

    def states(self, tokens: Tensor, cache: _Cache, start: int = 0, mask: Tensor | None = None) -> Tensor:
        length = tokens.shape[1]
        states = self.words(tokens, cache.candidates) + self.positions.weight[start : start + length]
        return self.decoder(states, causal_mask(length, tokens.device) if length > 1 else None, cache.layers, mask)

    def reorder(self, cache: _Cache, rows: Tensor) -> None:
        for layer in cache.layers:
            assert layer.text is not None
            layer.text = layer.text.index_select(1, rows)

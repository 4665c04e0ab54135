"""The autoregressive Transformer captioner: BoFiCap's teacher and baseline."""

from torch import Tensor, nn

from .autoregressive import AutoregressiveModel
from .configuration import CaptionTransformerConfig
from .layers import Decoder, LayerCache, Memory, causal_mask


class CaptionTransformerModel(AutoregressiveModel):
    """Writes a caption one word at a time, by greedy decoding, sampling or beam search."""

    config: CaptionTransformerConfig

    def __init__(self, config: CaptionTransformerConfig) -> None:
        super().__init__(config)
        self.positions = nn.Embedding(config.max_words + 1, config.hidden_size)
        self.decoder = Decoder(config, config.decoder_layers)
        self.post_init()

    def start(self, memory: Memory) -> list[LayerCache]:
        return self.decoder.start(memory)

    def read(self, tokens: Tensor, cache: list[LayerCache], start: int = 0, real: Tensor | None = None) -> Tensor:
        length = tokens.shape[1]
        states = self.words(tokens) + self.positions.weight[start : start + length]
        return self.decoder(states, causal_mask(length, tokens.device) if length > 1 else None, cache, real)

    def reorder(self, cache: list[LayerCache], rows: Tensor) -> None:
        for layer in cache:
            assert layer.text is not None
            layer.text = layer.text.index_select(1, rows)

"""The CNN+LSTM baseline of the VISCON paper: the image sets the first hidden and cell states."""

from contextlib import nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from transformers import initialization as init

from ..base.autoregressive import AutoregressiveModel
from ..parts.configuration import CaptionLSTMConfig
from ..parts.cpu import Linear, dropout
from ..parts.memory import Memory


@dataclass
class _Cache:
    state: Tensor  # hidden and cell: (2, layers, images or rows, width)


class CaptionLSTMModel(AutoregressiveModel):
    """A recurrent captioner with no attention."""

    config: CaptionLSTMConfig

    def __init__(self, config: CaptionLSTMConfig) -> None:
        super().__init__(config)
        width, depth = config.hidden_size, config.decoder_layers
        self.first_state = Linear(width, 2 * depth * width)
        self.lstm = nn.LSTM(width, width, depth, batch_first=True, dropout=config.dropout if depth > 1 else 0)
        self.norm = nn.LayerNorm(width)
        self.post_init()

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        if not isinstance(module, nn.LSTM):
            return super()._init_weights(module)
        for weight in module.parameters():
            init.uniform_(weight, -(module.hidden_size**-0.5), module.hidden_size**-0.5)

    def start(self, memory: Memory) -> _Cache:
        state = self.first_state(memory.mean()).unflatten(1, (2, self.config.decoder_layers, -1))
        return _Cache(state.permute(1, 2, 0, 3))

    def states(self, tokens: Tensor, cache: _Cache, start: int = 0, mask: Tensor | None = None) -> Tensor:
        words = dropout(self.words(tokens) * self.config.hidden_size**0.5, self.config.dropout, self.training)
        state = cache.state.repeat_interleave(len(tokens) // cache.state.shape[2], 2).to(words.dtype).contiguous()
        if tokens.shape[1] == 1 and not self.training:
            states, cache.state = self._step(words[:, 0], state)
        else:
            # cuDNN has no backward pass in evaluation mode, which is the one that self-critical training uses.
            cudnn = torch.backends.cudnn.flags(enabled=False) if self._learns_in_eval_mode() else nullcontext()
            with cudnn, torch.autocast("cpu", enabled=False):  # oneDNN has no bf16 LSTM for a CPU without AVX-512
                states, last = self.lstm(words, state.unbind())
            cache.state = torch.stack(last)
        return dropout(self.norm(states), self.config.dropout, self.training)

    def _learns_in_eval_mode(self) -> bool:
        return torch.is_grad_enabled() and not self.training

    def _step(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """nn.LSTM rearranges all of its weights at each call, which for one word is most of its time."""
        layers = []
        for weights, (hidden, cell) in zip(self.lstm.all_weights, state.transpose(0, 1), strict=True):
            inputs, cell = torch.lstm_cell(inputs, (hidden, cell), *weights)
            layers.append(torch.stack([inputs, cell]))
        return inputs[:, None], torch.stack(layers, dim=1)

    def reorder(self, cache: _Cache, rows: Tensor) -> None:
        cache.state = cache.state.index_select(2, rows)

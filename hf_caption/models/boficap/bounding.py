"""BoFiCap's bounding module (equation 4): the type and length of each box, from the boxes before it."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...core.tokens import BOX_TYPES, END
from ..generation.decoding import draw
from ..parts.configuration import BoFiCapConfig
from ..parts.layers import Decoder, LayerCache, causal_mask, without_text
from ..parts.memory import Memory
from ..parts.words import NEVER
from .boxes import Boxes, Layout

_WORD_SCALE = 8  # brings an embedding to about the size of a state

# How a box is chosen: None for the likeliest, or a temperature. A graph draws nothing itself, and is given noise
# (2, choices) to add to the logits of the type and of the length: Gumbel noise times a temperature samples at it.
Sampling = float | Tensor | None
Count = int | Tensor  # in a graph, a number of words is an input


class Bounding(nn.Module):
    def __init__(self, config: BoFiCapConfig) -> None:
        super().__init__()
        width, self.max_words, self.max_boxes = config.hidden_size, config.max_words, config.max_boxes
        self.types = nn.Embedding(len(BOX_TYPES), width)
        self.lengths = nn.Embedding(self.max_words + 1, width)
        self.used = nn.Embedding(self.max_words + 1, width)  # the words bounded so far, which serves as position
        self.left = nn.Embedding(self.max_words + 1, width)  # the words still wanted, when a length is asked for
        self.decoder = Decoder(config, depth=1)
        self.type_head = nn.Linear(width, len(BOX_TYPES))
        self.length_head = nn.Linear(width, len(BOX_TYPES) * self.max_words)  # lengths 1 and up, for each type
        if config.reads_words:  # from the filling decoder's state at a box's last word, and that word
            layers = nn.Linear(2 * width, 2 * width), nn.GELU(), nn.Linear(2 * width, width), nn.LayerNorm(width)
            self.reader = nn.Sequential(*layers)

    def _embed(self, types: Tensor, lengths: Tensor, used: Tensor) -> Tensor:
        return self.types(types) + self.lengths(lengths) + self.used(used)

    def _length_logits(self, states: Tensor, types: Tensor) -> Tensor:
        logits = self.length_head(states).unflatten(2, (len(BOX_TYPES), -1))
        return logits.take_along_dim(types[..., None, None], dim=2)[:, :, 0].float()

    def forward(self, memory: Memory, boxes: Boxes, hinted: Tensor) -> Tensor:
        """Each row's negative log-likelihood of its boxes and their end. `hinted` rows are told their length."""
        types, lengths = F.pad(boxes.types, (1, 0)), F.pad(boxes.lengths, (1, 0))  # (rows, 1 + boxes)
        used = lengths.cumsum(1)
        inputs = self._embed(types, lengths, used) + self.left(used[:, -1:] - used) * hinted[:, None, None]
        next_types, next_lengths = F.pad(boxes.types, (0, 1)), F.pad(boxes.lengths, (0, 1))
        is_step = (next_lengths > 0) | (lengths > 0)
        states = self.decoder(inputs, causal_mask(types.shape[1], types.device), self.decoder.start(memory), is_step)
        return self._losses(states, next_types, next_lengths, is_step)

    def _losses(self, states: Tensor, next_types: Tensor, next_lengths: Tensor, is_step: Tensor) -> Tensor:
        type_losses = F.cross_entropy(self.type_head(states).float().mT, next_types, reduction="none")
        length_logits = self._length_logits(states, next_types)
        length_losses = F.cross_entropy(length_logits.mT, (next_lengths - 1).clamp(min=0), reduction="none")
        return ((type_losses + length_losses * (next_lengths > 0)) * is_step).sum(1)

    def _read(self, states: Tensor, words: Tensor, left: Tensor | float) -> Tensor:
        return self.reader(torch.cat([states, _WORD_SCALE * (words + left)], dim=2))

    def losses_after_words(self, states: Tensor, words: Tensor, layout: Layout, hinted: Tensor) -> Tensor:
        """As `forward`, for the boxes after the first, from each position's filling state and its word's embedding."""
        left = self.left(layout.mask.sum(1, keepdim=True) - layout.mask.cumsum(1)) * hinted[:, None, None]
        next_types, next_lengths = (
            F.pad((each * layout.mask)[:, 1:], (0, 1)) for each in (layout.type, layout.after + 1)
        )
        return self._losses(
            self._read(states, words, left), next_types, next_lengths, layout.mask & (layout.after == 0)
        )

    def first_box(
        self, memory: Memory, max_words: Count, exact: bool, per_image: int, sampling: Sampling
    ) -> tuple[Tensor, Tensor]:
        """The type and length (rows, 1) with which `generate` begins."""
        zero = memory.states.new_zeros(len(memory.states) * per_image, 1, dtype=torch.long)
        inputs = self._embed(zero, zero, zero) + (self.left(zero + max_words) if exact else 0)
        states = self.decoder(inputs, None, self.decoder.start(memory))
        kind = self._next_type(states, zero, zero, max_words, exact, sampling)
        return kind, self._next_length(states, kind, zero + max_words, sampling)

    def box_after_words(
        self,
        states: Tensor,
        words: Tensor,
        last: Tensor,
        used: Tensor,
        max_words: Count,
        exact: bool,
        sampling: Sampling,
    ) -> tuple[Tensor, Tensor]:
        """The type and length of the box after one of the type `last`, from its last word's state and embedding."""
        states = self._read(states, words, self.left(max_words - used) if exact else 0)
        kind = self._next_type(states, last, used, max_words, exact, sampling)
        return kind, self._next_length(states, kind, max_words - used, sampling)

    def generate(
        self,
        memory: Memory,
        max_words: int,
        *,
        exact: bool = False,
        per_image: int = 1,
        temperature: float | None = None,
        use_cache: bool = True,
        all_steps: bool = False,
    ) -> Boxes:
        """At least one box a row, and at most `max_words` words, or with `exact` just that many.

        Boxes are sampled where a temperature is given, and otherwise the most likely at each step.
        With `all_steps`, the host never asks the device whether all rows have ended.
        """
        cache = self.decoder.start(memory)
        kind = length = used = memory.states.new_zeros(len(memory.states) * per_image, 1, dtype=torch.long)
        inputs, types, lengths = [], [], []
        for step in range(self.max_boxes):
            inputs.append(self._embed(kind, length, used))
            if exact:
                inputs[-1] = inputs[-1] + self.left(max_words - used)
            if use_cache:
                states = self.decoder(inputs[-1], None, cache)
            else:
                states = self.decoder(torch.cat(inputs, 1), causal_mask(step + 1, used.device), without_text(cache))
                states = states[:, -1:]
            kind = self._next_type(states, kind, used, max_words, exact, temperature)
            if not all_steps and not kind.any():
                break
            length = self._next_length(states, kind, max_words - used, temperature)
            if exact and step == self.max_boxes - 1:
                length = max_words - used
            used = used + length
            types.append(kind)
            lengths.append(length)
        return Boxes(torch.cat(types, 1), torch.cat(lengths, 1))

    def step(
        self,
        last: tuple[Tensor, Tensor],
        used: Tensor,
        max_words: Count,
        exact: bool,
        sampling: Sampling,
        visible: Tensor,
        cache: list[LayerCache],
    ) -> tuple[Tensor, Tensor]:
        """The box after the `last`, each as a type and a length: one turn of `generate`, for a graph to loop over."""
        inputs = self._embed(*last, used)
        states = self.decoder(inputs + self.left(max_words - used) if exact else inputs, visible, cache)
        kind = self._next_type(states, last[0], used, max_words, exact, sampling)
        return kind, self._next_length(states, kind, max_words - used, sampling)

    def _next_type(
        self, states: Tensor, last: Tensor, used: Tensor, max_words: Count, exact: bool, sampling: Sampling
    ) -> Tensor:
        """END, which is 0, in each row that has ended or is full. The first box is never END."""
        is_first = used == 0
        logits = self.type_head(states).float()
        logits[..., END] = NEVER if exact else logits[..., END].masked_fill(is_first, NEVER)
        return _choose(logits, sampling, 0) * ((is_first | (last != END)) & (used < max_words))

    def _next_length(self, states: Tensor, kind: Tensor, room: Tensor, sampling: Sampling) -> Tensor:
        """A box that overflows the `room` is trimmed."""
        return (_choose(self._length_logits(states, kind), sampling, 1) + 1).minimum(room) * (kind != END)


def _choose(logits: Tensor, sampling: Sampling, noise_row: int) -> Tensor:
    if isinstance(sampling, Tensor):
        return (logits + sampling[noise_row, : logits.shape[-1]]).argmax(-1)
    return logits.argmax(-1) if sampling is None else draw(logits / sampling)[..., 0]

"""SA decoding in which bounding reads the words: a box is bounded, written from left to right, and then the next one.

Boxes that are all bounded before any word is known often fit no good sentence. Here each is chosen to go on from
what has been written, and a caption ends when its words are complete.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ...core.tokens import BOS, END, PAD
from ..generation.parallel import choose_words
from ..open_vocab.truth import scored_tokens
from ..parts.layers import LayerCache, without_text
from ..parts.memory import Candidates, Memory, per_row
from ..parts.words import NEVER
from .bounding import Count, Sampling
from .boxes import Boxes, Layout


class Cursor(NamedTuple):
    """Where each row stands. Every field is (rows, 1)."""

    token: Tensor  # the last one written
    type: Tensor  # of the box that the next word is in, or END once the caption is whole
    before: Tensor  # words before the next one in its box
    after: Tensor  # words after it in its box


class Written(NamedTuple):
    """Tokens, each (rows, positions), and 0 after a row's end."""

    tokens: Tensor
    box_starts: Tensor  # each box's type at its first word
    log_probs: Tensor
    token_scores: Tensor  # with a last axis, as `scored_tokens` gives them

    def boxes(self, max_boxes: int, padded: bool) -> Boxes:
        return Boxes.from_starts(self.box_starts, self.tokens != PAD, max_boxes, padded)


def without_long_names(logits: Tensor, candidates: Candidates, before: Tensor, after: Tensor) -> Tensor:
    """For boxes of a set number of words: a name of several can only end one, which keeps its first word."""
    room = torch.where(after == 0, before.clamp(min=1), 1)
    too_long = per_row(candidates.lengths, len(room))[:, None] > room[..., None]
    return logits.masked_fill(F.pad(too_long.long(), (logits.shape[-1] - too_long.shape[-1], 0)) > 0, NEVER)


@dataclass
class Writer:
    model: Any  # a BoFiCapModel
    candidates: Candidates | None
    limit: Count  # the most tokens
    exact: bool = False  # whether a caption must have just that many
    fit: bool = False  # whether a box's length counts words, and not tokens
    sampling: Sampling = None  # how boxes are chosen
    sample: bool = False  # whether words are sampled

    def write(self, memory: Memory, cache: list[LayerCache], per_image: int = 1, all_steps: bool = False) -> Written:
        """Bound and fill. With `all_steps`, the host never asks the device whether all rows have ended."""
        cursor, cache, steps = self.start(memory, per_image), without_text(cache), []
        for position in range(int(self.limit)):
            at = torch.full_like(cursor.type, position)
            written, states, token = self.next_word(cursor, at, cache)
            cursor = self.advance(cursor, at, states, token)
            steps.append(written)
            if not all_steps and not cursor.type.any():
                break
        return Written(*(torch.cat(field, dim=1) for field in zip(*steps, strict=True)))

    def fill(self, boxes: Boxes, cache: list[LayerCache]) -> Written:
        """Fill boxes that are given."""
        layout, cache, steps = Layout.of(boxes), without_text(cache), []
        token = torch.full_like(layout.box[:, :1], BOS)
        for position in range(layout.box.shape[1]):
            mask, _, kind, before, after = (field[:, position, None] for field in layout)
            pinned = None if boxes.pinned is None else boxes.pinned[:, position, None]
            cursor, at = Cursor(token, kind * mask, before, after), torch.full_like(token, position)
            written, _, token = self.next_word(cursor, at, cache, pinned=pinned)
            steps.append(written)
        return Written(*(torch.cat(field, dim=1) for field in zip(*steps, strict=True)))

    def start(self, memory: Memory, per_image: int = 1) -> Cursor:
        kind, length = self.model.bounding.first_box(memory, self.limit, self.exact, per_image, self.sampling)
        return Cursor(torch.full_like(kind, BOS), kind, torch.zeros_like(kind), length - 1)

    def next_word(
        self,
        cursor: Cursor,
        position: Tensor,
        cache: list[LayerCache],
        visible: Tensor | None = None,
        pinned: Tensor | None = None,
    ) -> tuple[Written, Tensor, Tensor]:
        """What is written, the decoder's state, and the token that it reads next.

        That is its own choice even where a banned word was replaced, so that the other words stay as they were.
        """
        model, candidates = self.model, self.candidates
        slot = model.slots(cursor.type, cursor.before, cursor.after) + model.positions(position)
        states = model.decoder(model.words(cursor.token, candidates) + slot, visible, cache)
        logits = model.words.logits(states, candidates)
        if self.fit and candidates is not None:
            logits = without_long_names(logits, candidates, cursor.before, cursor.after)
        token, log_prob = choose_words(logits, pinned, self.sample)
        allowed, scores = scored_tokens(token, logits, None if candidates is None else candidates.banned)
        is_word = cursor.type != END
        return Written(allowed * is_word, cursor.type * (cursor.before == 0), log_prob * is_word, scores), states, token

    def advance(self, cursor: Cursor, position: Tensor, states: Tensor, token: Tensor) -> Cursor:
        """On to the box's next word, or after its last one, to the next box."""
        word = self.model.words(token, self.candidates)
        kind, length = self.model.bounding.box_after_words(
            states, word, cursor.type, position + 1, self.limit, self.exact, self.sampling
        )
        goes_on = cursor.after > 0
        after = torch.where(goes_on, cursor.after, length) - 1
        return Cursor(token, cursor.type.where(goes_on, kind), (cursor.before + 1) * goes_on, after.clamp(min=0))

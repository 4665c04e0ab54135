"""The table of words, which embeds a decoder's inputs and scores its outputs."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...core.tokens import EOS, PAD, UNK
from .configuration import CaptionConfig
from .cpu import linear
from .memory import Candidates, per_row

NEVER = float("-inf")
_UNAVAILABLE = -1e4  # a logit that is never chosen, and yet keeps sums finite


class Words(nn.Embedding):
    """One table for word inputs and word logits. With `candidates`, each image's names are further tokens."""

    def __init__(self, config: CaptionConfig) -> None:
        super().__init__(
            config.vocab_size, config.hidden_size, _weight=torch.empty(config.vocab_size, config.hidden_size)
        )
        self.bias = nn.Parameter(torch.empty(config.vocab_size))

    @torch.no_grad()
    def grow(self, size: int, near_mean: bool, learned: int | None) -> None:
        """New rows start near the mean of the first `learned`."""
        added, width = size - len(self.weight), self.embedding_dim
        rows = self.weight.new_empty(added, width).normal_(std=width**-0.5)
        if near_mean:
            rows = self.weight[:learned].mean(0) + 0.1 * rows
        self.weight.data = torch.cat([self.weight, rows])
        self.bias.data = torch.cat([self.bias, self.bias[:learned].mean().expand(added)])
        self.weight.grad = self.bias.grad = None
        self.num_embeddings = size

    def forward(self, ids: Tensor, candidates: Candidates | None = None) -> Tensor:
        if candidates is None:
            return F.embedding(ids, self.weight)
        size = len(self.weight)
        words = F.embedding(ids.clamp(max=size - 1), self.weight)
        forms = (ids - size).clamp(min=0).reshape(len(candidates.inputs), -1, 1)
        names = candidates.inputs.gather(1, forms.expand(-1, -1, words.shape[-1])).reshape(words.shape)
        return torch.where(ids[..., None] < size, words, names)

    def logits(self, states: Tensor, candidates: Candidates | None = None, mask: Tensor | None = None) -> Tensor:
        """(rows, positions, tokens), or with a `mask` of the positions that are wanted, (those positions, tokens)."""
        logits = linear(states if mask is None else states[mask], self.weight, self.bias)
        if candidates is None:
            return logits

        def per_position(values: Tensor) -> Tensor:
            values = per_row(values, len(states))[:, None].expand(-1, states.shape[1], -1)
            return values if mask is None else values[mask]

        by_image = states.reshape(len(candidates.keys), -1, states.shape[-1])
        pointers = (by_image @ candidates.keys.mT).reshape(*states.shape[:2], -1).to(logits.dtype)
        pointers = pointers if mask is None else pointers[mask]
        is_word = per_position(candidates.is_word)
        word_ids = per_position(candidates.spellings[..., 0] * candidates.is_word)
        name_logits = pointers.masked_fill(is_word | per_position(candidates.lengths == 0), _UNAVAILABLE)
        return torch.cat([logits, name_logits], dim=-1).scatter_add_(-1, word_ids, pointers * is_word)

    def log_probs(self, states: Tensor, ids: Tensor, candidates: Candidates | None, may_end: bool = False) -> Tensor:
        """The log-probability with which each id is sampled, and 0 at padding.

        Tokens that sampling rules out take no share. If they did, self-critical training could lower a bad
        caption's score without end by moving probability to them, and would diverge.
        """
        mask = ids != PAD
        logits = self.logits(states, candidates, mask).float()
        ruled_out = logits.new_full((*ids.shape, UNK + 1), NEVER)
        if may_end:
            ruled_out[:, 1:, EOS] = 0  # though never before the first word
        logits[:, : UNK + 1] += ruled_out[mask]
        chosen = -F.cross_entropy(logits, ids[mask], reduction="none")
        return chosen.new_zeros(ids.shape).masked_scatter(mask, chosen)

    def losses(self, log_probs: Tensor, targets: Tensor, label_smoothing: float) -> Tensor:
        """The cross-entropy of each target. Smoothing spreads over the table's words, and not over the names."""
        losses = F.nll_loss(log_probs, targets, reduction="none")
        if not label_smoothing:
            return losses
        return losses.lerp(-log_probs[:, : len(self.weight)].mean(-1), label_smoothing)

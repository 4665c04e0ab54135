"""Between words and tokens. To a decoder, "golden retriever" is one token, so it can never write half of a name."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ...core.tokens import PAD
from ..parts.memory import Candidates, per_row
from .names import NamesEncoder


def compact(values: Tensor, keep: Tensor, width: int) -> Tensor:
    """Each row's kept values, moved to its start, and then padded or cut to `width`."""
    places = (keep.long().cumsum(1) - 1).where(keep, width).clamp(max=width)
    return values.new_zeros(len(values), width + 1).scatter(1, places, values)[:, :width]


def find_forms(words: Tensor, candidates: Candidates) -> Tensor:
    """(rows, positions, forms): true where a form begins."""
    spellings = per_row(candidates.spellings, len(words))[:, None]  # (rows, 1, forms, longest)
    longest, positions = spellings.shape[-1], words.shape[1]
    padded = F.pad(words, (0, longest))
    windows = torch.stack([padded[:, offset : offset + positions] for offset in range(longest)], dim=2)
    agrees = (windows[:, :, None] == spellings) | (spellings == PAD)
    return agrees.all(3) & (spellings[..., 0] != PAD)


def to_tokens(words: Tensor, candidates: Candidates, vocab_size: int) -> tuple[Tensor, Tensor]:
    """The token that begins at each word, and whether one does. The longest name wins, from the left."""
    lengths = per_row(candidates.lengths * ~candidates.is_word, len(words))
    found, forms = (find_forms(words, candidates) * lengths[:, None]).max(2)
    begins = torch.ones_like(words, dtype=torch.bool)
    end = torch.zeros_like(words[:, 0])  # of the latest name
    for position in range(words.shape[1]):
        begins[:, position] = position >= end
        end = torch.where(begins[:, position], position + found[:, position], end)
    return torch.where(found > 0, vocab_size + forms, words), begins


def word_counts(tokens: Tensor, candidates: Candidates, vocab_size: int) -> Tensor:
    """The number of words in each token."""
    lengths = per_row(candidates.lengths, len(tokens)).gather(1, (tokens - vocab_size).clamp(min=0))
    return torch.where(tokens < vocab_size, (tokens != PAD).long(), lengths)


def _spelled(tokens: Tensor, candidates: Candidates, size: int, fit: bool) -> tuple[Tensor, Tensor]:
    """The words (rows, positions, longest name) of each token, and which of them stand in the caption."""
    forms, is_name = (tokens - size).clamp(min=0), tokens >= size
    spellings = per_row(candidates.spellings, len(tokens))
    longest = spellings.shape[-1]
    names = spellings.gather(1, forms[..., None].expand(-1, -1, longest))
    words = torch.where(is_name[..., None], names, F.pad(tokens[..., None], (0, longest - 1)))
    keep = words != PAD
    if fit:
        position = torch.arange(tokens.shape[1], device=tokens.device)
        first = position + 1 - keep.sum(2)  # where each token's words will begin
        replaced = (position[:, None] < position) & (first[:, None] <= position[:, None])
        keep = keep & ~replaced.any(2, keepdim=True)
    return words, keep


def per_word(
    values: Tensor, tokens: Tensor, candidates: Candidates, size: int, width: int, fit: bool = False
) -> Tensor:
    """From each token's values (rows, positions, values) to those of each of the words that `to_words` gives."""
    words, keep = _spelled(tokens, candidates, size, fit)
    positions = torch.arange(tokens.shape[1], device=tokens.device)[:, None].expand(words.shape)
    source = compact(positions.flatten(1), keep.flatten(1), width)
    return values.gather(1, source[..., None].expand(-1, -1, values.shape[2]))


def to_words(tokens: Tensor, candidates: Candidates, encoder: NamesEncoder, width: int, fit: bool = False) -> Tensor:
    """Word ids (rows, width), with each name spelled out and each "a" in the form that its next word needs.

    With `fit`, a name of several words takes the place of the words before it, so that the length stays the same.
    """
    size = encoder.config.vocab_size
    forms, is_name = (tokens - size).clamp(min=0), tokens >= size
    words, keep = _spelled(tokens, candidates, size, fit)
    longest = words.shape[2]
    has_plural = per_row(candidates.lengths, len(tokens)).gather(1, forms // 2 * 2 + 1) > 0
    uncounted = is_name & ((forms % 2 == 1) | ~has_plural)
    uncounted = F.pad(uncounted[..., None].long(), (0, longest - 1)).flatten(1)
    words, keep = words.flatten(1), keep.flatten(1)
    return mend_articles(compact(words, keep, width), compact(uncounted, keep, width) > 0, encoder)


def mend_articles(words: Tensor, uncounted: Tensor, encoder: NamesEncoder) -> Tensor:
    """Choose between "a", "an" and "some". `uncounted` marks the first word of a plural or of a mass noun."""
    a, an, some = (encoder.lexicon.ids[word] for word in ("a", "an", "some"))
    following = F.pad(words[:, 1:], (0, 1))
    article = torch.where(encoder.takes_an[following], an, a)
    article = torch.where(F.pad(uncounted[:, 1:], (0, 1)), some, article)
    return torch.where((words == a) | (words == an), article, words)

"""The encoder of an open vocabulary: it finds the names nearest to a photo, and offers them to the decoder to copy.

The backbone embeds photos and text in one space. The names' embeddings are stored, so captioning needs no text tower.
No weight belongs to one name, which is why a new name works with no training.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import initialization as init

from ...core.lexicon import Lexicon
from ...core.tokens import FUNCTION_WORDS, PAD
from ..parts.configuration import CaptionConfig
from ..parts.cpu import Linear, dropout
from ..parts.layers import EncoderLayer
from ..parts.memory import Candidates, Memory

SUMMARY_TOKENS = 4  # the tokens of memory that the photo's embedding is spread over
SIMILARITY_SCALE = 100  # about SigLIP's own, which turns cosines into logits
_LENGTHS = 3  # the encoder tells names of one word, of two, and of more apart
_SIGNS = 5  # of how well a name fits
_CENTERING = 0.5  # this share of the average photo is taken from each, so that no name is near to all photos


def padded_table(rows: list[list[int]]) -> Tensor:
    width = max(map(len, rows), default=1)
    return torch.tensor([row + [PAD] * (width - len(row)) for row in rows], device="cpu").view(len(rows), width)


class NamesEncoder(nn.Module):
    """A photo's embedding (images, 1, width) to a memory that holds the photo and its nearest names."""

    on_grid = True
    embeddings: Tensor  # (names, feature size), of length 1 or nearly
    bonus: Tensor  # (names,), added to a name's similarity
    mean: Tensor  # of the training photos' embeddings
    scale: Tensor
    name_mean: Tensor
    spellings: Tensor  # (names, 2, words): the word ids of the singular and of the plural
    takes_an: Tensor  # (words,)
    may_repeat: Tensor  # (vocabulary,)

    def __init__(self, config: CaptionConfig) -> None:
        super().__init__()
        assert config.names is not None
        self.config = config
        width, features = config.hidden_size, config.feature_size
        self.register_buffer("embeddings", torch.empty(len(config.names), features))
        self.register_buffer("bonus", torch.empty(len(config.names)))
        for name in ("mean", "scale", "name_mean"):
            self.register_buffer(name, torch.empty(features))
        self.read_lexicon()

        self.project_summary = Linear(features, SUMMARY_TOKENS * width)
        self.project_name = Linear(features, width)
        self.project_scores = Linear(_SIGNS, width)
        self.name_shapes = nn.Embedding(2 * _LENGTHS, width)  # a name's length, and whether it has a plural
        self.positions = nn.Embedding(SUMMARY_TOKENS + config.num_names, width)
        self.layers = nn.ModuleList(EncoderLayer(config) for _ in range(config.encoder_layers))
        self.norm = nn.LayerNorm(width)
        self.pointer = Linear(width, 4 * width)  # a key and an input, for the singular and for the plural

    def read_lexicon(self, device: Any = "cpu", least_width: int = 0) -> None:
        """Make the tables that follow from the config's names and vocabulary. They are not saved."""
        self.lexicon = lexicon = Lexicon(self.config.vocabulary or (), self.config.names or ())
        may_repeat = [word in FUNCTION_WORDS for word in lexicon.words[: lexicon.vocab_size]]
        for name, table in (lexicon.tables(least_width) | {"may_repeat": may_repeat}).items():
            self.register_buffer(name, torch.tensor(table, device="cpu").to(device), persistent=False)

    def init_buffers(self) -> None:
        init.normal_(self.embeddings, std=self.config.feature_size**-0.5)
        init.constant_(self.scale, self.config.feature_size**-0.5)
        for buffer in (self.bonus, self.mean, self.name_mean):
            init.zeros_(buffer)
        self.read_lexicon(self.spellings.device)

    def calibrate(self, features: Tensor) -> None:
        """Take the mean and the scale from a sample of the training images."""
        photos = F.normalize(features[:, 0], dim=1)
        self.mean.copy_(photos.mean(0))
        self.scale.fill_(photos.var(0, correction=0).mean().sqrt().item() or 1.0)
        self.name_mean.copy_(self.embeddings.mean(0))

    def similarities(self, photos: Tensor, texts: Tensor) -> Tensor:
        """(photos, texts). Both are embeddings of length 1."""
        with torch.autocast(photos.device.type, enabled=False):  # half precision would tie the nearest names
            return F.linear(photos.float() - _CENTERING * self.mean.float(), texts.float())

    def forward(self, features: Tensor, mask: Tensor | None = None) -> Memory:
        photos = F.normalize(features[:, 0], dim=1)
        all_scores = self.similarities(photos, self.embeddings) + self.bonus
        scores, names = all_scores.topk(self.config.num_names)
        spellings = self.spellings[names]  # (images, names, 2, words)
        lengths = (spellings != PAD).sum(3)

        standardised = dropout((photos - self.mean) / self.scale, self.config.feature_dropout, self.training)
        summary = self.project_summary(standardised).unflatten(1, (SUMMARY_TOKENS, -1))
        meanings = self.embeddings[names] - self.name_mean  # (images, names, feature size)
        directions = F.normalize(meanings, dim=2)
        likeness = directions @ directions.mT
        name_states = self._name_states(meanings, scores, likeness, lengths)
        states = torch.cat([summary, name_states.to(summary.dtype)], dim=1) + self.positions.weight
        for layer in self.layers:
            states = layer(states, None)
        states = self.norm(states)

        pointers = self.pointer(states[:, SUMMARY_TOKENS:]) * self.config.hidden_size**-0.5
        keys, inputs = pointers.reshape(len(states), 2 * self.config.num_names, 2, -1).unbind(2)
        spellings, lengths = spellings.flatten(1, 2), lengths.flatten(1)
        is_word = (lengths == 1) & (spellings[..., 0] < self.config.common_words)
        candidates = Candidates(photos, names, scores, likeness, spellings, lengths, is_word, keys, inputs, all_scores)
        return Memory(states, None, candidates)

    def ban(self, memory: Memory, banned: Tensor) -> Memory:
        """`banned` has a flag for each word of the vocabulary, and then for each name."""
        assert memory.candidates is not None
        size = self.config.vocab_size
        forms = banned[size:][memory.candidates.names][..., None].expand(-1, -1, 2).flatten(1)
        tokens = torch.cat([banned[:size].expand(len(forms), -1), forms], dim=1)
        return memory._replace(candidates=memory.candidates._replace(banned=tokens))

    def _name_states(self, meanings: Tensor, scores: Tensor, likeness: Tensor, lengths: Tensor) -> Tensor:
        """Each name's meaning, how well it fits the photo, and its shape: (images, names, width)."""
        logits = scores * SIMILARITY_SCALE
        signs = [  # each is scaled to vary by about 1
            logits / 2 - 5,
            (logits - logits[:, :1]) / 2,
            4 * logits.softmax(1),
            3 * likeness[:, 0].float(),  # a name that is like the nearest is its rival, and not a second thing
            8 * meanings.float().norm(dim=2) - 4,  # a specific name lies further from the average than a general one
        ]
        fits = self.project_scores(8 * torch.stack(signs, dim=2).to(meanings.dtype))
        meanings = dropout(meanings * (2 * self.config.feature_size**0.5), self.config.feature_dropout, self.training)
        shapes = lengths[..., 0].clamp(max=_LENGTHS) - 1 + _LENGTHS * (lengths[..., 1] > 0)
        return self.project_name(meanings) + fits + self.name_shapes(shapes)

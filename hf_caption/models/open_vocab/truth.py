"""The truth head: the chance that each word of a draft, and each likely keyword, is true of the picture.

A decoder's probability is that of a word being written, and of two true words each gets only a share. So the head also
asks whether the picture's captions would hold the word anywhere, and how near the backbone finds the thing's name.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import initialization as init

from ...core.editor.english import COLOURS, FUNCTION_WORDS, NEUTRAL, NUMBERS, PREPOSITIONS
from ...core.lexicon import Lexicon
from ...core.options import Options
from ...core.tokens import PAD, UNK
from ..parts.configuration import CaptionConfig
from ..parts.memory import Candidates, per_row
from ..parts.outputs import Decoded
from .kinds import PictureKinds
from .names import SIMILARITY_SCALE, NamesEncoder

_WORD_CLASSES = (FUNCTION_WORDS, PREPOSITIONS, COLOURS, NUMBERS, NEUTRAL)
_WORD_FEATURES, _NAME_FEATURES = 24 + len(_WORD_CLASSES), 10
_HIDDEN = 32
_KEYWORDS = 4  # of each sort: the nearest names, and those that captions of such a picture hold most often
_LEAST_LOG = -12.0


class Perceptron(nn.Module):
    """One hidden layer. Its weights are buffers, so that no training loop or adapter takes them for its own."""

    first: Tensor
    first_bias: Tensor
    second: Tensor
    second_bias: Tensor

    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("first", torch.empty(hidden, inputs))
        self.register_buffer("first_bias", torch.empty(hidden))
        self.register_buffer("second", torch.empty(outputs, hidden))
        self.register_buffer("second_bias", torch.empty(outputs))

    def init_buffers(self) -> None:
        """Its output starts at 0."""
        init.normal_(self.first, std=self.first.shape[1] ** -0.5)
        for buffer in (self.first_bias, self.second, self.second_bias):
            init.zeros_(buffer)

    def reset(self) -> None:
        """As `init_buffers`, which leaves weights alone once they were loaded."""
        self.first.normal_(std=self.first.shape[1] ** -0.5)
        for buffer in (self.first_bias, self.second, self.second_bias):
            buffer.zero_()

    def forward(self, inputs: Tensor, dropout: float = 0.0) -> Tensor:
        hidden = F.gelu(F.linear(inputs.to(self.first.dtype), self.first, self.first_bias))
        return F.linear(F.dropout(hidden, dropout) if dropout else hidden, self.second, self.second_bias).float()


class TruthHead(PictureKinds):
    prior: Tensor  # (common words,): the log-odds that a training caption holds each
    word_bias: Tensor  # (common words,)
    name_of_word: Tensor  # (common words,): the name that is just this word, or -1
    word_classes: Tensor  # (common words, classes)
    is_noun: Tensor  # (common words,)

    def __init__(self, config: CaptionConfig) -> None:
        super().__init__(config)
        self.mentions = Perceptron(config.feature_size, config.hidden_size, config.common_words)
        self.words = Perceptron(_WORD_FEATURES, _HIDDEN, 1)
        self.names = Perceptron(_NAME_FEATURES, _HIDDEN, 1)
        self.register_buffer("prior", torch.empty(config.common_words))
        self.register_buffer("word_bias", torch.empty(config.common_words))
        self.read_lexicon()

    def tables(self) -> dict[str, Tensor]:
        config = self.config
        common, lexicon = (config.vocabulary or [])[: config.common_words], Lexicon((), config.names or ())
        names = {form.lower(): index for index, forms in enumerate(lexicon.names) for form in forms}
        unfinished = set((config.word_classes or {}).get("unfinished", ())) | COLOURS
        tables = {
            "name_of_word": [names.get(word, -1) for word in common],
            "word_classes": [[float(word in each) for each in _WORD_CLASSES] for word in common],
            "is_noun": [word in names and word not in unfinished for word in common],
        }
        return super().tables() | {name: torch.tensor(table, device="cpu") for name, table in tables.items()}

    def init_buffers(self) -> None:
        super().init_buffers()
        for part in (self.mentions, self.words, self.names):
            part.init_buffers()
        init.zeros_(self.prior)
        init.zeros_(self.word_bias)

    def forward(self, decoded: Decoded, candidates: Candidates, encoder: NamesEncoder, options: Options) -> Decoded:
        assert decoded.word_scores is not None
        words, rows = decoded.sequences, len(decoded.sequences)
        mentions = self.mention_logits(candidates.photos, encoder)
        features, is_known = self.word_features(decoded, candidates, mentions, encoder)
        trust = self.word_logits(features, words).sigmoid().where(is_known, decoded.word_scores[..., 0].exp())
        names, name_features = self.name_features(words, candidates, mentions, encoder)
        kinds, description, description_trust = (per_row(each, rows) for each in self.classify(candidates, encoder))
        return decoded._replace(
            word_trust=trust,
            keywords=names,
            keyword_trust=self.names(name_features)[..., 0].sigmoid(),
            kinds=kinds,
            description=description,
            description_trust=description_trust,
        )

    def classify(self, candidates: Candidates, encoder: NamesEncoder) -> tuple[Tensor, Tensor, Tensor]:
        """Each picture's kind, a description of it and the trust in that.

        The first description of each kind is its broadest, which stands in for a narrow one that is not sure.
        """
        margin, _ = self.non_photo_margin(candidates, encoder)
        logits = encoder.similarities(candidates.photos, self.embeddings) * SIMILARITY_SCALE
        shares = logits.softmax(1)
        nearest = logits.argmax(1)
        same_kind = (self.kinds == self.kinds[nearest, None]).float()
        broadest, of_kind = same_kind.argmax(1), (shares * same_kind).sum(1)
        is_narrow = (same_kind > 0) & (torch.arange(len(self.kinds), device=logits.device) != broadest[:, None])
        share, narrow = (logits.masked_fill(~is_narrow, -1e4).softmax(1) * is_narrow).max(1)
        is_sure = share > (self.config.thresholds or {}).get("description", 0.0)
        description, trust = narrow.where(is_sure, broadest), of_kind * share.where(is_sure, 1.0)
        return self.kinds[nearest] * (margin > self.non_photo_above), description, trust

    def mention_logits(self, photos: Tensor, encoder: NamesEncoder, dropout: float = 0.0) -> Tensor:
        """(images, common words): the log-odds that a caption of the picture holds each word."""
        standardised = (photos - encoder.mean) / encoder.scale
        return self.prior + self.mentions(F.dropout(standardised, dropout) if dropout else standardised, dropout)

    def word_logits(self, features: Tensor, words: Tensor) -> Tensor:
        is_common = words < len(self.prior)
        return self.words(features)[..., 0] + self.word_bias[words * is_common] * is_common

    def word_features(
        self, decoded: Decoded, candidates: Candidates, mentions: Tensor, encoder: NamesEncoder
    ) -> tuple[Tensor, Tensor]:
        """(rows, words, features), each of about unit size, and whether the head knows the word.

        It knows nothing of a rare word outside the picture's names, such as one that fine-tuning has taught.
        """
        assert decoded.word_scores is not None
        words, rows = decoded.sequences, len(decoded.sequences)
        is_word, is_common = words > UNK, (words > UNK) & (words < len(self.prior))
        common = words * is_common
        written, rival, entropy = decoded.word_scores.float().unbind(2)
        prior = self.prior[common].float()
        lift = (per_row(mentions, rows).gather(1, common) - prior) * is_common

        # How near the backbone finds the word: as part of a retrieved name, or else as a name of its own.
        scores = per_row(candidates.scores, rows)
        spellings = per_row(candidates.spellings, rows).reshape(rows, 1, scores.shape[1], -1)
        in_name = ((spellings == words[..., None, None]) & (spellings != PAD)).any(3)  # (rows, words, names)
        is_retrieved, own_name = in_name.any(2), self.name_of_word[common]
        own_score = per_row(candidates.all_scores, rows).gather(1, own_name.clamp(min=0))
        score = (scores[:, None] - 9.0 * ~in_name).amax(2).where(is_retrieved, own_score)
        is_name = is_retrieved | (is_common & (own_name >= 0))
        nearness, lag = (20 * each * is_name for each in (score, scores[:, :1] - score))

        own = [written / 3, written.exp(), rival / 3, rival.exp(), entropy / 2, lift / 3, prior * is_common / 4]
        own += [(lift + prior).sigmoid() * is_common, nearness, lag, is_common, is_name, is_retrieved]
        beside = [F.pad(each * is_word, (1, 2)) for each in (written / 3, lift / 3)]
        neighbours = [each[:, start : start + words.shape[1]] for each in beside for start in (0, 2, 3)]
        means = [
            (each * is_word).sum(1, keepdim=True) / is_word.sum(1, keepdim=True).clamp(min=1)
            for each in (written, lift)
        ]
        place = torch.arange(words.shape[1], device=words.device)[None] / 8
        whole = [*means, place, 20 * scores[:, :1], 50 * (scores[:, :1] - scores[:, 1:2].sum(1, keepdim=True))]
        features = torch.stack([each.float().expand(words.shape) for each in (*own, *neighbours, *whole)], dim=2)
        return torch.cat([features, self.word_classes[common].float()], dim=2), is_common | is_retrieved

    def name_features(
        self, words: Tensor, candidates: Candidates, mentions: Tensor, encoder: NamesEncoder
    ) -> tuple[Tensor, Tensor]:
        """The names (rows, names) that may be keywords beside those of the draft, and their features."""
        often = mentions.masked_fill(~self.is_noun, _LEAST_LOG * 9).topk(min(_KEYWORDS, len(self.prior))).indices
        names = torch.cat([candidates.names[:, :_KEYWORDS], self.name_of_word[often].clamp(min=0)], dim=1)
        names, mentions, top = (per_row(each, len(words)) for each in (names, mentions, candidates.scores[:, :1]))
        score = per_row(candidates.all_scores, len(words)).gather(1, names)

        spellings = encoder.spellings[names]  # (rows, names, 2, words)
        lengths = (spellings != PAD).long().sum(3)
        heads = spellings.gather(3, (lengths - 1).clamp(min=0)[..., None])[..., 0]
        is_common = (heads > UNK) & (heads < len(self.prior))
        common = heads * is_common
        mention = mentions.gather(1, common.flatten(1)).view(heads.shape).masked_fill(~is_common, _LEAST_LOG).amax(2)
        prior = self.prior[common].float().masked_fill(~is_common, _LEAST_LOG).amax(2)
        is_said = (spellings[..., None] == words[:, None, None, None]).any(4) | (spellings == PAD)
        head_is_said = ((heads[..., None] == words[:, None, None]) & (heads[..., None] != PAD)).any(3).any(2)
        specificity = (encoder.embeddings[names] - encoder.name_mean).float().norm(dim=2)

        features = [20 * score, 20 * (top - score), 20 * top, mention / 4, prior / 4, mention.sigmoid()]
        features += [(is_said.all(3) & (lengths > 0)).any(2), head_is_said, lengths[..., 0] > 1, 8 * specificity - 4]
        return names, torch.stack([each.float().expand(names.shape) for each in features], dim=2)


def scored_tokens(tokens: Tensor, logits: Tensor, banned: Tensor | None) -> tuple[Tensor, Tensor]:
    """The tokens, each banned one replaced by the best that is not, and the decoder's scores (rows, positions, 3).

    The scores are the log-probabilities of the token and of its best rival, and the entropy of the choice.
    """
    log_probs, ids = logits.float().log_softmax(-1), torch.arange(logits.shape[-1], device=logits.device)
    if banned is not None:
        banned = per_row(banned, len(tokens))
        allowed = log_probs.masked_fill((banned | (ids <= UNK))[:, None], -torch.inf).argmax(2)
        tokens = allowed.where(banned.gather(1, tokens), tokens)
    rival = log_probs.masked_fill(ids == tokens[..., None], -torch.inf).amax(2, keepdim=True)
    entropy = -(log_probs.exp() * log_probs.clamp(min=_LEAST_LOG)).sum(2, keepdim=True)
    return tokens, torch.cat([log_probs.gather(2, tokens[..., None]), rival, entropy], dim=2).clamp(min=_LEAST_LOG)

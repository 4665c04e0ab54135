"""The verdicts of a model folder of format 2, which has no truth head: its trust and keywords go by the names alone."""

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import initialization as init

from ...core.lexicon import NAME_SLOT, Lexicon, split_description
from ...core.options import Options
from ...core.tokens import BOX_TYPES, PAD
from ..parts.configuration import CaptionConfig
from ..parts.memory import Candidates, per_row
from ..parts.outputs import Decoded
from .kinds import PictureKinds
from .names import SIMILARITY_SCALE, NamesEncoder, padded_table
from .spelling import compact, find_forms, mend_articles

CLUES = 6
_SOFTENING = 1.5
_KEYWORD_RANGE = 0.035  # a keyword's similarity is within this of the nearest name's
_RIVALS = 0.45  # two names that are this alike are rival guesses at one thing, and only the surer is a keyword


class Judge(PictureKinds):
    trust_weights: Tensor  # of a logistic regression on the `clues`, with its bias last
    review_below: Tensor
    captions: Tensor  # (descriptions, words)
    takes_name: Tensor  # (descriptions,)

    def __init__(self, config: CaptionConfig) -> None:
        super().__init__(config)
        self.register_buffer("trust_weights", torch.empty(CLUES + 1))
        self.register_buffer("review_below", torch.empty(()))
        self.read_lexicon()

    def tables(self) -> dict[str, Tensor]:
        lexicon = Lexicon(self.config.vocabulary or (), ())
        entries = [split_description(entry) for entry in self.config.descriptions or ()]
        return super().tables() | {
            "captions": padded_table([lexicon.encode(text.removesuffix(NAME_SLOT)) for _, text in entries]),
            "takes_name": torch.tensor([text.endswith(NAME_SLOT) for _, text in entries], device="cpu"),
        }

    def init_buffers(self) -> None:
        super().init_buffers()
        init.zeros_(self.trust_weights)
        init.ones_(self.review_below)

    def forward(self, decoded: Decoded, candidates: Candidates, encoder: NamesEncoder, options: Options) -> Decoded:
        """Add the verdicts. A picture that is not a photo gets its description in place of its first caption."""
        rows = len(decoded.sequences)
        kinds, description = self.classify(candidates, encoder, options.word_limit(self.config))
        kinds = per_row(kinds, rows)
        if not (options.is_steered or options.do_sample):
            is_first = torch.arange(rows, device=kinds.device) % options.num_return_sequences == 0
            decoded = _described(decoded, per_row(description, rows), ((kinds > 0) & is_first)[:, None])
        trust = self.trust(self.clues(decoded.sequences, decoded.sequences_scores, candidates))
        return decoded._replace(
            trust=trust,
            review=(trust < self.review_below) | (kinds > 0),
            kinds=kinds,
            keywords=per_row(keywords(candidates), rows),
        )

    def classify(self, candidates: Candidates, encoder: NamesEncoder, width: int) -> tuple[Tensor, Tensor]:
        """Each picture's kind, and the words (images, width) that describe it if it is not a photo."""
        margin, nearest = self.non_photo_margin(candidates, encoder)
        name = candidates.spellings[:, 0] * self.takes_name[nearest, None]
        words = torch.cat([self.captions[nearest], name], dim=1)
        uncounted = F.pad((candidates.lengths[:, 1:2] == 0).long(), (self.captions.shape[1], name.shape[1] - 1))
        keep = words != PAD
        words = mend_articles(compact(words, keep, width), compact(uncounted, keep, width) > 0, encoder)
        return self.kinds[nearest] * (margin > self.non_photo_above), words

    def clues(self, words: Tensor, scores: Tensor, candidates: Candidates) -> Tensor:
        """(rows, CLUES): the signs that a caption is true. `scores` is each caption's mean log-probability."""
        logits = candidates.scores * SIMILARITY_SCALE
        probabilities = (logits / _SOFTENING).softmax(1)
        agreement = (candidates.likeness.float() * probabilities[:, None]).sum(2)  # of all the names with each
        logits, probabilities, agreement = (per_row(each, len(words)) for each in (logits, probabilities, agreement))
        used = find_forms(words, candidates).any(1).unflatten(1, (-1, 2)).any(2)  # (rows, names)
        of_photo = [logits[:, 0] / 10, agreement[:, 0]]
        of_caption = [(probabilities * used).sum(1), (agreement * used).amax(1), (logits * used).amax(1) / 10]
        return torch.stack([*of_photo, *of_caption, scores.float()], dim=1)

    def trust(self, clues: Tensor) -> Tensor:
        weights = self.trust_weights.float()
        return ((clues * weights[:-1]).sum(1) + weights[-1]).sigmoid()


def _described(decoded: Decoded, description: Tensor, replace: Tensor) -> Decoded:
    """The captions, with a description as one noun phrase in each row where `replace` is true."""

    def either(new: Tensor, old: Tensor) -> Tensor:
        width = max(new.shape[1], old.shape[1])
        return torch.where(replace, F.pad(new, (0, width - new.shape[1])), F.pad(old, (0, width - old.shape[1])))

    decoded = decoded._replace(sequences=either(description, decoded.sequences))
    if decoded.box_types is None or decoded.box_lengths is None:
        return decoded
    length = (description != PAD).sum(1, keepdim=True)
    return decoded._replace(
        box_types=either(torch.full_like(length, BOX_TYPES.index("NP")), decoded.box_types),
        box_lengths=either(length, decoded.box_lengths),
    )


def keywords(candidates: Candidates) -> Tensor:
    """(images, names): the nearest names, with -1 in place of each that is unsure or a rival of a surer one."""
    rank = torch.arange(candidates.names.shape[1], device=candidates.names.device)
    has_rival = ((candidates.likeness > _RIVALS) & (rank[:, None] > rank)).any(2)
    is_sure = candidates.scores >= candidates.scores[:, :1] - _KEYWORD_RANGE
    return candidates.names.where(is_sure & ~has_rival, -1)

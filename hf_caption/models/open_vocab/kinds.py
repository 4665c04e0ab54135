"""Tell a photo from a screenshot, document, chart, drawing or logo, by the description that is nearest to it."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import initialization as init

from ...core.lexicon import KINDS, split_description
from ..parts.configuration import CaptionConfig
from ..parts.memory import Candidates
from .names import NamesEncoder

_NAME_WEIGHT = 0.5  # how much a well-fitting name speaks against a description


class PictureKinds(nn.Module):
    """The base of both judges. Training's loop leaves a judge alone: it is fitted afterwards, and has only buffers."""

    embeddings: Tensor  # (descriptions, feature size), of length 1
    non_photo_above: Tensor  # a picture with a larger `non_photo_margin` is not a photo
    kinds: Tensor  # (descriptions,)

    def __init__(self, config: CaptionConfig) -> None:
        super().__init__()
        self.config = config
        self.register_buffer("embeddings", torch.empty(len(config.descriptions or ()), config.feature_size))
        self.register_buffer("non_photo_above", torch.empty(()))

    def tables(self) -> dict[str, Tensor]:
        """What follows from the config's descriptions, names and vocabulary. It is not saved."""
        kinds = [KINDS.index(split_description(entry)[0]) for entry in self.config.descriptions or ()]
        return {"kinds": torch.tensor(kinds, device="cpu")}

    def read_lexicon(self, device: Any = "cpu") -> None:
        for name, table in self.tables().items():
            self.register_buffer(name, table.to(device), persistent=False)

    def init_buffers(self) -> None:
        """Until it is fitted, every picture is a photo."""
        init.normal_(self.embeddings, std=self.config.feature_size**-0.5)
        init.constant_(self.non_photo_above, 9.0)
        self.read_lexicon(self.kinds.device)

    def non_photo_margin(self, candidates: Candidates, encoder: NamesEncoder) -> tuple[Tensor, Tensor]:
        """By how much each picture's nearest description leads its nearest name, and which description that is."""
        scores, nearest = encoder.similarities(candidates.photos, self.embeddings).max(1)
        return scores - _NAME_WEIGHT * candidates.scores[:, 0], nearest

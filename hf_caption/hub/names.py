"""Embed names and descriptions with the backbone's text tower in PyTorch, and add a user's own names to a model."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from tqdm import tqdm
from transformers import AutoConfig, AutoTokenizer, SiglipTextModel

from ..core.errors import InputError
from ..core.lexicon import NAME_SLOT, split_description
from ..models.base.modeling_base import CaptionModel
from .backbones import quiet_transformers
from .own_names import cached_embeddings, with_own_names

_BATCH = 32


def description_prompt(entry: str) -> str:
    return split_description(entry)[1].removesuffix(f" of a {NAME_SLOT}") + "."


def embed_texts(texts: Sequence[str], backbone: str, revision: str | None) -> Tensor:
    """(texts, width), of length 1. Each is computed once and cached, and the tower is loaded only if one is new."""
    return torch.from_numpy(cached_embeddings(texts, backbone, revision, partial(_embed, backbone, revision)))


def _embed(backbone: str, revision: str | None, texts: list[str]) -> Iterator[np.ndarray]:
    config = getattr(AutoConfig.from_pretrained(backbone, revision=revision), "text_config", None)
    if config is None or config.model_type != "siglip_text_model":
        raise InputError(f"An open vocabulary needs a SigLIP backbone with its text tower, unlike {backbone}.")
    with quiet_transformers(warnings=False):
        tower = SiglipTextModel.from_pretrained(
            backbone, revision=revision or "main", config=config, dtype=torch.float32
        )
        tokenizer = AutoTokenizer.from_pretrained(backbone, revision=revision)
    length = config.max_position_embeddings  # SigLIP pools the last position, so each text is padded to it
    for start in tqdm(range(0, len(texts), _BATCH), desc="Embedding names", unit="batch", delay=3):
        batch = texts[start : start + _BATCH]
        ids = tokenizer(batch, padding="max_length", max_length=length, truncation=True, return_tensors="pt")
        with torch.no_grad():
            embeddings = F.normalize(tower(ids["input_ids"]).pooler_output, dim=1)
        yield from embeddings.numpy()


def add_names(model: CaptionModel, names: Iterable[str]) -> None:
    """Join a user's own names to the model's. They need no training, and they are saved with the model."""
    config, encoder = model.config, model.encoder
    if config.names is None or config.backbone_name is None:
        raise InputError("This model has a closed vocabulary, and so takes no names: use the default model.")
    source = config.backbone_name, config.backbone_revision
    embeddings, bonus = (each.float().numpy(force=True) for each in (encoder.embeddings, encoder.bonus))
    config.names, embeddings, bonus = with_own_names(
        config.names, embeddings, bonus, names, lambda texts: embed_texts(texts, *source).numpy()
    )
    encoder.embeddings, encoder.bonus = (torch.from_numpy(each).to(encoder.bonus) for each in (embeddings, bonus))
    encoder.read_lexicon(encoder.bonus.device)

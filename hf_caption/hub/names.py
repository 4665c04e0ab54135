"""Names for an open vocabulary: their forms, their embeddings from the backbone's text tower, and a user's own."""

import hashlib
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from tqdm import tqdm
from transformers import AutoConfig, AutoTokenizer, SiglipTextModel

from ..files import atomically, cache_folder
from ..models.errors import InputError
from ..models.lexicon import NAME_SLOT, split_description, split_name
from ..models.modeling_base import CaptionModel
from ..models.tokens import takes_an
from .backbones import quiet_transformers

MAX_NAMES = 20_000
MAX_NAME_WORDS = 8
MAX_NAME_LETTERS = 100
_OWN_BONUS = 0.012  # added to the similarity of a user's name, so that it beats the model's near synonyms
_BATCH = 32


def name_entries(lines: Iterable[str]) -> list[str]:
    """Entries for `config.names`, from names as people type them. "some rice" is a name that takes no article."""
    import inflect  # it takes seconds to import

    english, entries = inflect.engine(), {}
    for line in lines:
        words = unicodedata.normalize("NFC", line).split()
        article = words.pop(0).lower() if len(words) > 1 and words[0].lower() in ("a", "an", "some") else ""
        if not (name := " ".join(words)):
            continue
        if len(words) > MAX_NAME_WORDS or len(name) > MAX_NAME_LETTERS:
            raise InputError(
                f"The name {name[:40]!r} is too long: give one name a line, "
                f"of at most {MAX_NAME_WORDS} words and {MAX_NAME_LETTERS} letters."
            )
        if set(name) & set("|<>{}"):
            raise InputError(f"The name {name!r} holds one of | < > {{ }}: leave it out, and give one name a line.")
        plural = "" if article == "some" else " ".join([*words[:-1], english.plural_noun(words[-1])])
        entries[name.casefold()] = f"{name}|{plural}"
        if len(entries) > MAX_NAMES:
            raise InputError(f"There are more than {MAX_NAMES:,} names, which is the limit.")
    return list(entries.values())


def name_prompt(entry: str) -> str:
    singular, plural = split_name(entry)
    article = "" if not plural else "an " if takes_an(singular) else "a "
    return f"a photo of {article}{singular}.".lower()


def description_prompt(entry: str) -> str:
    return split_description(entry)[1].removesuffix(f" of a {NAME_SLOT}") + "."


def embedding_file(text: str, backbone: str, revision: str | None) -> Path:
    version = revision or max((file.stat().st_mtime_ns for file in Path(backbone).glob("*")), default="")
    tower = hashlib.sha256(f"{backbone} {version}".encode()).hexdigest()[:24]
    return cache_folder("texts", tower) / f"{hashlib.sha256(text.encode()).hexdigest()[:32]}.npy"


def embed_texts(texts: Sequence[str], backbone: str, revision: str | None) -> Tensor:
    """(texts, width), of length 1. Each is computed once and cached, and the tower is loaded only if one is new."""
    files = {text: embedding_file(text, backbone, revision) for text in texts}
    if missing := [text for text, file in files.items() if not file.is_file()]:
        config = getattr(AutoConfig.from_pretrained(backbone, revision=revision), "text_config", None)
        if config is None or config.model_type != "siglip_text_model":
            raise InputError(f"An open vocabulary needs a SigLIP backbone with its text tower, unlike {backbone}.")
        with quiet_transformers(warnings=False):
            tower = SiglipTextModel.from_pretrained(
                backbone, revision=revision or "main", config=config, dtype=torch.float32
            )
            tokenizer = AutoTokenizer.from_pretrained(backbone, revision=revision)
        length = config.max_position_embeddings  # SigLIP pools the last position, so each text is padded to it
        for start in tqdm(range(0, len(missing), _BATCH), desc="Embedding names", unit="batch", delay=3):
            batch = missing[start : start + _BATCH]
            ids = tokenizer(batch, padding="max_length", max_length=length, truncation=True, return_tensors="pt")
            with torch.no_grad():
                embeddings = F.normalize(tower(ids["input_ids"]).pooler_output, dim=1)
            for text, embedding in zip(batch, embeddings.numpy(), strict=True):
                with atomically(files[text], sync=True) as scratch, scratch.open("wb") as file:
                    np.save(file, embedding)
    return torch.from_numpy(np.stack([np.load(files[text]) for text in texts]))


def add_names(model: CaptionModel, names: Iterable[str]) -> None:
    """Join a user's own names to the model's. They need no training, and they are saved with the model."""
    config, encoder = model.config, model.encoder
    if config.names is None or config.backbone_name is None:
        raise InputError("This model has a closed vocabulary, and so takes no names: use the default model.")
    if not (entries := name_entries([names] if isinstance(names, str) else names)):
        raise InputError("The list of names is empty: give one name a line.")
    embeddings = embed_texts([name_prompt(entry) for entry in entries], config.backbone_name, config.backbone_revision)

    own = {split_name(entry)[0].casefold() for entry in entries}
    kept = [index for index, entry in enumerate(config.names) if split_name(entry)[0].casefold() not in own]
    config.names = [config.names[index] for index in kept] + entries
    encoder.embeddings = torch.cat([encoder.embeddings[kept], embeddings.to(encoder.embeddings)])
    encoder.bonus = torch.cat([encoder.bonus[kept], encoder.bonus.new_full((len(entries),), _OWN_BONUS)])
    encoder.read_lexicon(encoder.bonus.device)

"""Fetch a SigLIP backbone's text tower, as NumPy arrays."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import safe_open

from ..models.errors import InputError
from .folders import check_weights, read_settings, weight_files

_PREFIX = "text_model."
# A checkpoint's config leaves out the settings that equal transformers' defaults.
_DEFAULTS = {"num_hidden_layers": 12, "num_attention_heads": 12, "layer_norm_eps": 1e-6}


class TextWeights(NamedTuple):
    arrays: dict[str, np.ndarray]  # under the names that they have in transformers' SiglipTextModel
    config: dict[str, Any]
    tokenizer_file: Path  # SentencePiece's tokenizer.model if there is one, and else tokenizer.json
    pad_token: str


def text_weights(backbone: str, revision: str | None) -> TextWeights:
    """The text tower of a folder or a Hub model, which is downloaded unless Hugging Face's cache has it."""
    config = read_settings(_fetch(backbone, revision, "config.json") / "config.json")
    text_config = config.get("text_config") or {}
    if config.get("model_type") != "siglip" or text_config.get("hidden_act") not in (None, "gelu_pytorch_tanh"):
        raise InputError(f"Embedding text needs a SigLIP backbone with its text tower, unlike {backbone}.")
    folder = _fetch(backbone, revision, "model*.safetensors*", "tokenizer*")
    tokenizers = [path for name in ("tokenizer.model", "tokenizer.json") if (path := folder / name).is_file()]
    if not tokenizers:
        raise OSError(f"The text tower of {backbone} lacks its tokenizer.json: fetch it, and check the connection.")
    arrays = {}
    for path in weight_files(folder):
        check_weights(path)
        with safe_open(path, "numpy") as file:
            names = [name for name in file.keys() if name.startswith(_PREFIX)]  # noqa: SIM118
            arrays |= {name.removeprefix(_PREFIX): file.get_tensor(name) for name in names}
    pad_token = read_settings(folder / "tokenizer_config.json")["pad_token"]
    return TextWeights(arrays, _DEFAULTS | text_config, tokenizers[0], pad_token)


def _fetch(backbone: str, revision: str | None, *patterns: str) -> Path:
    if Path(backbone).is_dir():
        return Path(backbone)
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HFValidationError

    try:
        return Path(snapshot_download(backbone, revision=revision, allow_patterns=list(patterns)))
    except (OSError, HFValidationError) as error:
        raise OSError(
            f"Cannot load the text tower of {backbone}. It must be a folder, or be downloaded once from "
            f"huggingface.co, so check the connection. ({str(error).splitlines()[0]})"
        ) from error

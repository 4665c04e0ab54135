"""Load DETR's checkpoint without timm, by moving its ResNet's weights onto transformers' own ResNet."""

import re

from safetensors.torch import load_file
from torch import Tensor
from transformers import DetrConfig, ResNetConfig
from transformers.utils import cached_file

from ..core.errors import InputError

_DEPTHS = {"resnet50": [3, 4, 6, 3], "resnet101": [3, 4, 23, 3]}
_PARTS = {"conv": "convolution", "bn": "normalization", "0": "convolution", "1": "normalization"}


def _rename(key: str) -> str:
    root = r"(?<=conv_encoder\.model\.)"
    key = re.sub(rf"{root}(conv|bn)1", lambda m: f"embedder.embedder.{_PARTS[m[1]]}", key)
    key, in_stage = re.subn(rf"{root}layer(\d)", lambda m: f"encoder.stages.{int(m[1]) - 1}.layers", key)
    if in_stage:
        key = re.sub(r"\.(conv|bn)(\d)\.", lambda m: f".layer.{int(m[2]) - 1}.{_PARTS[m[1]]}.", key)
        key = re.sub(r"\.downsample\.(\d)\.", lambda m: f".shortcut.{_PARTS[m[1]]}.", key)
    return key


def without_timm(name: str, revision: str | None, settings: dict) -> tuple[DetrConfig, dict[str, Tensor]]:
    """The config and the weights of a DETR checkpoint whose config.json holds `settings`."""
    trunk = settings.get("backbone", "resnet50")
    if trunk not in _DEPTHS or settings.get("dilation"):
        raise InputError(f"{name} is not a DETR over a plain ResNet-50 or 101: choose facebook/detr-resnet-50.")
    resnet = ResNetConfig(depths=_DEPTHS[trunk], out_features=["stage4"])  # type: ignore[call-arg]
    kept = {key: value for key, value in settings.items() if "backbone" not in key}
    weights = load_file(str(cached_file(name, "model.safetensors", revision=revision)))
    return DetrConfig(**kept, backbone_config=resnet), {_rename(key): value for key, value in weights.items()}

"""Today's captioners in stock transformers, built from their configs. Their time does not depend on their weights."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import transformers
from PIL import Image

TOKENS = 12


def _blip() -> tuple[Any, Any]:
    config = transformers.BlipConfig(text_config={"num_attention_heads": 12}, vision_config={"initializer_range": 0.02})
    return transformers.BlipForConditionalGeneration(config), transformers.BlipImageProcessorPil()


def _vit_gpt2() -> tuple[Any, Any]:
    parts = transformers.ViTConfig(), transformers.GPT2Config()
    config = transformers.VisionEncoderDecoderConfig.from_encoder_decoder_configs(*parts)
    model = transformers.VisionEncoderDecoderModel(config)
    model.generation_config.decoder_start_token_id, model.generation_config.pad_token_id = parts[1].bos_token_id, 0
    return model, transformers.ViTImageProcessorPil()


PEERS: dict[str, Callable[[], tuple[Any, Any]]] = {"BLIP-base": _blip, "ViT-GPT2": _vit_gpt2}


class Peer:
    """Greedy and cached, and forced to write `TOKENS` tokens."""

    def __init__(self, name: str, device: torch.device, dtype: torch.dtype) -> None:
        model, self.processor = PEERS[name]()
        self.model = model.eval().to(device, dtype)
        self.backbone = getattr(model, "vision_model", None) or model.encoder

    def pixels(self, files: Sequence[str]) -> torch.Tensor:
        images = [Image.open(file).convert("RGB") for file in files]
        return self.processor(images=images, return_tensors="pt")["pixel_values"]

    def caption(self, files: Sequence[str], batch_size: int) -> None:
        for start in range(0, len(files), batch_size):
            pixels = self.pixels(files[start : start + batch_size]).to(self.model.device, self.model.dtype)
            ids = self.model.generate(pixel_values=pixels, min_new_tokens=TOKENS, max_new_tokens=TOKENS).cpu()
            if ids.shape[1] != 1 + TOKENS:
                raise RuntimeError(f"The peer did not write {TOKENS} tokens, so its time would not compare.")

"""Today's captioners, greedy and cached, and forced to write `TOKENS` tokens.

Their time does not depend on their weights, so all but SmolVLM are built from their configs.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
import transformers
from PIL import Image
from torch import Tensor, nn
from transformers.modeling_outputs import BaseModelOutputWithPooling

from ..devices import choose_dtype
from ..export.tracing import trace_backbone
from ..files import cache_folder
from ..hub.backbones import quiet_transformers
from ..inference.backends import made_once
from ..inference.runtime import Engine
from ..inference.sessions import Graph
from ..models.vision.backbone import fingerprint

TOKENS = 12


class Peer:
    def __init__(self, model: Any, processor: Any, backbone: nn.Module) -> None:
        self.model, self.processor = model.eval(), processor
        self.backbone_call, self.model_call = (backbone, "forward"), (model, "generate")

    def read(self, files: Sequence[str]) -> Any:
        return self.processor(images=[Image.open(file).convert("RGB") for file in files], return_tensors="pt")

    @torch.inference_mode()
    def caption(self, files: Sequence[str], batch_size: int) -> None:
        for start in range(0, len(files), batch_size):
            inputs = self.read(files[start : start + batch_size]).to(self.model.device, self.model.dtype)
            ids = self.model.generate(**inputs, min_new_tokens=TOKENS, max_new_tokens=TOKENS, do_sample=False).cpu()
            prompt = inputs["input_ids"].shape[1] if "input_ids" in inputs else 1
            if ids.shape[1] != prompt + TOKENS:
                raise RuntimeError(f"The peer did not write {TOKENS} tokens, so its time would not compare.")


def _stock_blip() -> tuple[Any, Any]:
    config = transformers.BlipConfig(text_config={"num_attention_heads": 12}, vision_config={"initializer_range": 0.02})
    return transformers.BlipForConditionalGeneration(config), transformers.BlipImageProcessorPil()


def _blip(device: torch.device) -> Peer:
    model, processor = _stock_blip()
    return Peer(model.to(device, choose_dtype(None, device)), processor, model.vision_model)


class _LastStates(nn.Module):
    def __init__(self, vision: nn.Module) -> None:
        super().__init__()
        self.vision = vision

    def forward(self, pixel_values: Tensor) -> Tensor:
        return self.vision(pixel_values=pixel_values)[0]


def _tuned_blip(_: torch.device) -> Peer:
    """On the CPU: its image tower in int8 under ONNX Runtime, and its decoder's linear layers in int8 under PyTorch."""
    model, processor = _stock_blip()
    vision, size = model.vision_model, model.config.vision_config.image_size
    path = cache_folder("onnx") / f"blip-{fingerprint(vision.config.to_dict(), {})}.onnx"
    made_once(path, lambda scratch: trace_backbone(_LastStates(vision), size, scratch))
    engine = Engine(Graph(path), size)
    vision.encoder = None  # its fp32 weights would count as this system's memory
    vision.forward = lambda pixel_values, **_: BaseModelOutputWithPooling(engine(pixel_values))
    with warnings.catch_warnings(action="ignore"):  # it is deprecated in favour of another package
        torch.ao.quantization.quantize_dynamic(model.text_decoder, {nn.Linear}, inplace=True)
    return Peer(model, processor, vision)


def _vit_gpt2(device: torch.device) -> Peer:
    parts = transformers.ViTConfig(), transformers.GPT2Config()
    config = transformers.VisionEncoderDecoderConfig.from_encoder_decoder_configs(*parts)
    model: Any = transformers.VisionEncoderDecoderModel(config)
    model.generation_config.decoder_start_token_id, model.generation_config.pad_token_id = parts[1].bos_token_id, 0
    return Peer(model.to(device, choose_dtype(None, device)), transformers.ViTImageProcessorPil(), model.encoder)


def _smolvlm(device: torch.device) -> Peer:
    """The real weights, at their quickest: one tile of a photo and not 17, and bf16 wherever the hardware has it."""
    name = "HuggingFaceTB/SmolVLM-256M-Instruct"
    features = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
    has_bf16 = device.type == "cpu" and any(features.get(each) for each in ("avx512_bf16", "amx_bf16", "bf16"))
    with quiet_transformers():
        model: Any = transformers.AutoModelForImageTextToText.from_pretrained(name)
        chat = transformers.AutoProcessor.from_pretrained(name)
    chat.image_processor.do_image_splitting = False
    question = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "Write a short caption."}]}]
    prompt = chat.apply_chat_template(question, add_generation_prompt=True)

    def processor(images: list[Image.Image], **options: Any) -> Any:
        return chat(images=[[image] for image in images], text=[prompt] * len(images), **options)

    return Peer(
        model.to(device, choose_dtype("bf16" if has_bf16 else None, device)), processor, model.model.vision_model
    )


PEERS: dict[str, Callable[[torch.device], Peer]] = {
    "BLIP-base": _blip,
    "BLIP-base int8": _tuned_blip,
    "ViT-GPT2": _vit_gpt2,
    "SmolVLM-256M": _smolvlm,
}

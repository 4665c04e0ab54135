"""What every family shares: image inputs, `generate`'s front door, and saving."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from transformers import GenerationConfig, GenerationMixin, PreTrainedModel
from transformers import initialization as init
from transformers.utils import ModelOutput

from .backbone import Backbone
from .configuration import CaptionConfig
from .errors import InputError
from .layers import FeatureEncoder, Memory, Words
from .options import Options
from .pipeline import CaptionPipeline  # noqa: F401  (as remote code, only imported files are there to be saved again)

_PLAIN_CARD = """---
library_name: transformers
pipeline_tag: image-to-text
tags: [image-captioning, hf-caption, {type}]
---

An image captioner of the type `{type}`, saved with hf-caption. Load it with `trust_remote_code=True`.
The terms of its training data and of its backbone apply to it.
"""


@dataclass
class CaptionOutput(ModelOutput):
    """`loss` is the sum of the named `losses`. `logits` is (captions, positions, vocabulary)."""

    loss: Tensor | None = None
    logits: Tensor | None = None
    losses: dict[str, Tensor] | None = None
    sa_logits: Tensor | None = None


@dataclass
class GenerateOutput(ModelOutput):
    """Padded token ids, each caption's mean log-probability a token, and for BoFiCap its boxes as text."""

    sequences: Tensor
    sequences_scores: Tensor | None = None
    boxes: list[str] | None = None
    attentions: Tensor | None = None


class Rollout(NamedTuple):
    """Sampled captions for self-critical training. An image's samples lie next to each other."""

    sequences: Tensor  # (images * samples, positions); a caption that is complete ends with the end token
    log_probs: Tensor  # (images * samples,), summed over the caption, with gradients


def model_code() -> list[Path]:
    """The files that go into every saved folder."""
    return sorted(path for path in Path(__file__).parent.glob("*.py") if path.name != "__init__.py")


class CaptionModel(PreTrainedModel, GenerationMixin):  # type: ignore[misc]
    """The base of every family. A family adds `forward`, `decode` and `rollouts`."""

    config: CaptionConfig
    options_class: ClassVar[type[Options]] = Options
    base_model_prefix = "captioner"
    main_input_name = "pixel_values"
    input_modalities = ("image",)  # type: ignore[assignment]
    _supports_sdpa = True
    _no_split_modules = ["Backbone", "FeatureEncoder", "Decoder", "Bounding", "ConvolutionLayer"]  # noqa: RUF012

    def __init__(self, config: CaptionConfig) -> None:
        super().__init__(config)
        self.generation_config = GenerationConfig()
        self.backbone = None if config.vision_config is None else Backbone(config)
        self.encoder = FeatureEncoder(config)
        self.words = Words(config)

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, Words):
            init.normal_(module.weight, std=self.config.hidden_size**-0.5)
            init.zeros_(module.bias)
        elif isinstance(module, nn.Embedding):
            init.normal_(module.weight, std=self.config.hidden_size**-0.5)
        elif isinstance(module, FeatureEncoder) and module.on_grid:
            init.zeros_(module.mean)
            init.ones_(module.scale)
        else:
            super()._init_weights(module)

    def trained_state(self) -> dict[str, Tensor]:
        """The weights above the backbone."""
        return {name: value for name, value in self.state_dict().items() if not name.startswith("backbone.")}

    def load_trained_state(self, state: dict[str, Tensor]) -> None:
        if odd := sorted(set(state) ^ set(self.trained_state())):
            raise InputError(f"These weights are of another model: they differ in {', '.join(odd[:3])}.")
        self.load_state_dict(state, strict=False)

    def get_image_features(self, pixel_values: Tensor) -> Tensor:
        """The backbone's output: what `image_features` takes, and what the feature cache holds."""
        if self.backbone is None:
            raise InputError(
                "This model was trained on region features and has no backbone for photos. "
                f"Pass image_features of shape (images, regions, {self.config.feature_size})."
            )
        return self.backbone(pixel_values)

    def encode(
        self,
        pixel_values: Tensor | None = None,
        image_features: Tensor | None = None,
        image_attention_mask: Tensor | None = None,
    ) -> Memory:
        if pixel_values is not None and image_features is None:
            image_features = self.get_image_features(pixel_values)
        elif pixel_values is not None or image_features is None:
            raise InputError("Pass either pixel_values or image_features.")
        shape, width = tuple(image_features.shape), self.config.feature_size
        tokens = 1 + self.config.grid_size**2 if self.encoder.on_grid else None
        if len(shape) != 3 or 0 in shape or shape[2] != width or tokens not in (None, shape[1]):
            raise InputError(f"image_features must have shape (images, {tokens or 'regions'}, {width}), not {shape}.")
        weight = self.encoder.project.weight
        if image_attention_mask is not None:
            image_attention_mask = image_attention_mask.to(weight.device, torch.bool)
            if image_attention_mask.shape != shape[:2] or not image_attention_mask.any(1).all():
                raise InputError(f"image_attention_mask must have shape {shape[:2]} and keep a region of each image.")
        return self.encoder(image_features.to(weight), image_attention_mask)

    def check_labels(self, labels: Tensor, memory: Memory) -> Tensor:
        """Labels with -100 turned into padding. Each image has the same number of rows, next to each other."""
        images = len(memory.states)
        if labels.ndim != 2 or len(labels) % images:
            raise InputError(f"labels must have a row, or equally many rows, for each of the {images} images.")
        if labels.shape[1] > self.config.max_words + 1:
            raise InputError(f"labels hold at most {self.config.max_words} words and the end token: cut them.")
        return labels.clamp(min=0)

    def decode(self, memory: Memory, options: Any) -> GenerateOutput:
        """Captions for encoded images."""
        raise NotImplementedError

    def rollouts(self, memory: Memory, samples: int) -> dict[str, Rollout]:
        """Sampled captions, for each way in which the model decodes."""
        raise NotImplementedError

    def check_arguments(self, generation_config: GenerationConfig | None = None, **kwargs: Any) -> Any:
        """`generate`'s options, or its error for them, without waiting for an image."""
        options = self.options_class.gather(type(self).__name__, generation_config or self.generation_config, kwargs)
        options.check_against(self.config)
        return options

    @torch.no_grad()
    def generate(  # type: ignore[override]
        self,
        pixel_values: Tensor | None = None,
        image_features: Tensor | None = None,
        image_attention_mask: Tensor | None = None,
        generation_config: GenerationConfig | None = None,
        input_ids: Tensor | None = None,
        **kwargs: Any,
    ) -> Tensor | GenerateOutput:
        """Caption images. `options_class` lists the other arguments; any that it lacks is an error.

        Returns token ids of shape (images * num_return_sequences, positions), or a `GenerateOutput`
        with `return_dict_in_generate=True`.
        """
        if input_ids is not None and input_ids.numel():  # the image-text-to-text pipeline passes an empty prompt
            raise InputError(f"{type(self).__name__} takes no text prompt.")
        options = self.check_arguments(generation_config, **kwargs)
        output = self.decode(self.encode(pixel_values, image_features, image_attention_mask), options)
        return output if options.return_dict_in_generate else output.sequences

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        """Load a model. Weights that are damaged or missing are an error: they are never made up."""
        name, wants_report = pretrained_model_name_or_path, kwargs.pop("output_loading_info", False)
        kwargs.setdefault("use_safetensors", True)  # nothing is unpickled
        model: Any
        report: Any
        try:
            model, report = super().from_pretrained(name, *args, output_loading_info=True, **kwargs)  # type: ignore[misc]
        except SafetensorError as error:
            raise OSError(f"The weights file of {name} is damaged or cut short ({error}): fetch it again.") from None
        if missing := sorted(report["missing_keys"]):
            raise OSError(f"The weights file of {name} lacks {len(missing)} tensors, such as {missing[0]}.")
        if model.backbone is not None:
            model.backbone.requires_grad_(False)  # loading thaws every weight
        return (model, report) if wants_report else model

    def save_pretrained(self, save_directory: str | os.PathLike, *args: Any, **kwargs: Any) -> None:
        """Save the model, with the code that loads it where hf-caption is not installed, and a card if it has none."""
        if kwargs.get("is_main_process", True):
            Path(save_directory).mkdir(parents=True, exist_ok=True)
            for path in model_code():
                shutil.copyfile(path, Path(save_directory, path.name))
            if not (card := Path(save_directory, "README.md")).exists():
                card.write_text(_PLAIN_CARD.format(type=self.config.model_type), encoding="utf-8")
        super().save_pretrained(save_directory, *args, **kwargs)

    def _get_files_timestamps(self, working_dir: str | os.PathLike) -> dict[str, float]:
        """`save_pretrained(push_to_hub=True)` uploads what is new since this call, which must include the code."""
        code = {path.name for path in model_code()}
        return {name: time for name, time in super()._get_files_timestamps(working_dir).items() if name not in code}

"""What every family shares: image inputs, `generate`'s front door, and saving."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from transformers import GenerationConfig, GenerationMixin, PreTrainedModel
from transformers import initialization as init

from ...core.editor.editing import Editor
from ...core.errors import InputError
from ...core.lexicon import KINDS, boxes_text
from ...core.model_code import model_code, write_model_code
from ...core.options import Options
from ...core.pictures.blank import blank_caption
from ...core.tokens import PAD, UNNAMED_TOKEN
from ..integration.folders import check_json_files, give_usual_mode
from ..integration.pipeline import CaptionPipeline  # noqa: F401  (as remote code, only imported files are there to be saved again)
from ..open_vocab.judging import Judge
from ..open_vocab.kinds import PictureKinds
from ..open_vocab.names import NamesEncoder, padded_table
from ..open_vocab.spelling import to_words
from ..open_vocab.truth import TruthHead
from ..parts.configuration import CaptionConfig
from ..parts.layers import FeatureEncoder
from ..parts.memory import Candidates, Memory
from ..parts.outputs import CaptionOutput, Decoded, GenerateOutput, Rollout
from ..parts.words import Words
from ..vision.backbone import Backbone
from .captions import Captions, read_captions

_TUNED = re.compile(r"position_embedding|norm|bias$")  # the weights that a tuned backbone trains

_PLAIN_CARD = """---
library_name: transformers
pipeline_tag: image-to-text
tags: [image-captioning, hf-caption, {type}]
---

An image captioner of the type `{type}`, saved with hf-caption. Load it with `trust_remote_code=True`.
The terms of its training data and of its backbone apply to it.
"""


def chosen_settings(config: GenerationConfig) -> dict[str, Any]:
    saved = {k: v for k, v in vars(config).items() if v is not None and k[0] != "_" and k != "transformers_version"}
    defaults = {k: v for k, v in config._get_default_generation_params().items() if v is not None}
    if defaults.keys() <= saved.keys():  # Seq2SeqTrainer fills in all of transformers' defaults, which nobody chose
        return {name: value for name, value in saved.items() if name not in defaults or value != defaults[name]}
    return saved


class CaptionModel(PreTrainedModel, GenerationMixin):  # type: ignore[misc]
    """The base of every family. A family adds `forward`, `decode` and `sample_tokens`."""

    config: CaptionConfig
    options_class: ClassVar[type[Options]] = Options
    has_scheduled_sampling: ClassVar[bool] = False  # whether `forward` takes it
    supports_gradient_checkpointing = True
    base_model_prefix = "captioner"
    main_input_name = "pixel_values"
    input_modalities = ("image",)  # type: ignore[assignment]
    _supports_sdpa = True
    _no_split_modules = ["Backbone", "FeatureEncoder", "NamesEncoder", "Decoder", "Bounding", "ConvolutionLayer"]  # noqa: RUF012

    def __init__(self, config: CaptionConfig) -> None:
        super().__init__(config)
        self.generation_config = GenerationConfig()
        self.backbone = None if config.vision_config is None else Backbone(config)
        self.encoder: Any = FeatureEncoder(config) if config.names is None else NamesEncoder(config)
        self.judge: Any = None if config.names is None else (TruthHead if config.truth_head else Judge)(config)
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
        elif isinstance(module, NamesEncoder | PictureKinds):
            module.init_buffers()
        else:
            super()._init_weights(module)

    def get_input_embeddings(self) -> Words:
        """The table of words. It gives the logits too."""
        return self.words

    def set_input_embeddings(self, value: nn.Module) -> None:
        self.resize_token_embeddings(len(value.weight))  # type: ignore[arg-type]
        self.words.weight = value.weight  # type: ignore[assignment]

    def resize_token_embeddings(
        self, new_num_tokens: int | None = None, pad_to_multiple_of: int | None = None, mean_resizing: bool = True
    ) -> Words:
        """Add rows for the words that the tokenizer has gained. They start near the average word."""
        old_size = self.config.vocab_size
        size = old_size if new_num_tokens is None else new_num_tokens
        size += -size % (pad_to_multiple_of or 1)
        if size < old_size:
            raise InputError(f"The vocabulary can grow, but not shrink from {old_size:,} tokens to {size:,}.")
        self.words.grow(size, mean_resizing, self.config.common_words or None)
        if self.config.vocabulary is not None:
            self.config.vocabulary = [*self.config.vocabulary, *map(UNNAMED_TOKEN.format, range(old_size, size))]
        self.config.vocab_size = size
        if self.config.names is not None:
            self.encoder.read_lexicon(self.words.weight.device)
        return self.words

    def is_trained(self, name: str) -> bool:
        """Whether a weight is ours, and not the pretrained backbone's."""
        return not name.startswith("backbone.") or (self.config.tuned_backbone and bool(_TUNED.search(name)))

    def trained_state(self) -> dict[str, Tensor]:
        return {name: value for name, value in self.state_dict().items() if self.is_trained(name)}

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
        weight = self.encoder.norm.weight
        if image_attention_mask is not None:
            image_attention_mask = image_attention_mask.to(weight.device, torch.bool)
            if image_attention_mask.shape != shape[:2] or not image_attention_mask.any(1).all():
                raise InputError(f"image_attention_mask must have shape {shape[:2]} and keep a region of each image.")
        return self.encoder(image_features.to(weight), image_attention_mask)

    def read_captions(
        self, memory: Memory, labels: Tensor | None, input_ids: Tensor | None, attention_mask: Tensor | None
    ) -> Captions | None:
        return read_captions(self.config, len(memory.states), labels, input_ids, attention_mask)

    def word_loss(self, states: Tensor, targets: Tensor, candidates: Candidates | None) -> Tensor:
        """The mean cross-entropy of the targets that are not padding."""
        scored = targets != PAD
        log_probs = self.words.logits(states, candidates, scored).float().log_softmax(-1)
        losses = self.words.losses(log_probs, targets[scored], self.config.label_smoothing)
        return losses.sum() / max(1, len(losses))

    def as_asked(self, output: CaptionOutput, return_dict: bool | None) -> CaptionOutput | tuple:
        if getattr(self, "_is_replica", False):  # DataParallel joins its copies' logits, so they need one length
            for name in {"logits", "sa_logits"} & output.keys():
                output[name] = nn.functional.pad(
                    output[name], (0, 0, 0, self.config.max_words + 1 - output[name].shape[1])
                )
        return output if (self.config.return_dict if return_dict is None else return_dict) else output.to_tuple()

    @staticmethod
    @contextmanager
    def without_gradients() -> Iterator[None]:
        """For a pass that another, with gradients, follows."""
        with torch.no_grad():
            yield
        torch.clear_autocast_cache()  # before torch 2.11, it would hand that pass weights that carry no gradient

    def spell(self, tokens: Tensor, candidates: Candidates, width: int, fit: bool = False) -> Tensor:
        """The words (rows, width) of an open vocabulary's tokens."""
        return to_words(tokens, candidates, self.encoder, width, fit)

    def decode(self, memory: Memory, options: Any) -> Decoded:
        """Captions for encoded images."""
        raise NotImplementedError

    def sample_tokens(self, memory: Memory, samples: int) -> dict[str, Rollout]:
        """Sampled captions as tokens, for each way in which the model decodes."""
        raise NotImplementedError

    def rollouts(self, memory: Memory, samples: int) -> dict[str, Rollout]:
        """Sampled captions as words, for each way in which the model decodes."""
        found = self.sample_tokens(memory, samples)
        if memory.candidates is None:
            return found
        width = self.config.max_words + 1
        return {
            name: Rollout(self.spell(tokens, memory.candidates, width), log_probs)
            for name, (tokens, log_probs) in found.items()
        }

    def caption(self, memory: Memory, options: Options) -> Decoded:
        """All of `generate` that is done in tensors. Under `fixed_shapes` it can be traced."""
        return self.judged(self.decode(memory, options), memory, options)

    def judged(self, decoded: Decoded, memory: Memory, options: Options) -> Decoded:
        return decoded if self.judge is None else self.judge(decoded, memory.candidates, self.encoder, options)

    @property
    def editor(self) -> Editor:
        return Editor(self.encoder.lexicon, vars(self.config))

    def check_arguments(self, generation_config: GenerationConfig | None = None, **kwargs: Any) -> Any:
        """`generate`'s options, or its error for them, without waiting for an image."""
        settings = chosen_settings(generation_config or self.generation_config)
        options = self.options_class.gather(type(self).__name__, settings, kwargs)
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
        if kwargs.pop("labels", None) is not None:  # Seq2SeqTrainer passes a whole batch, whose text is the answer
            kwargs = {name: value for name, value in kwargs.items() if name not in ("attention_mask", "box_starts")}
        elif input_ids is not None and input_ids.numel():  # the image-text-to-text pipeline passes an empty prompt
            raise InputError(f"{type(self).__name__} takes no text prompt.")
        options = self.check_arguments(generation_config, **kwargs)
        return self.answer(self.encode(pixel_values, image_features, image_attention_mask), options, pixel_values)

    def answer(self, memory: Memory, options: Options, pixel_values: Tensor | None) -> Tensor | GenerateOutput:
        """The rest of `generate`, for encoded images."""
        if options.without:
            banned = options.wording(self.encoder.lexicon).mask(self.encoder.lexicon)
            memory = self.encoder.ban(memory, torch.tensor(banned, device=memory.states.device))
        decoded = self.caption(memory, options)
        if self.config.truth_head and (options.return_dict_in_generate or not options.keeps_padding):
            output = self._edited(decoded, pixel_values, options)
            return output if options.return_dict_in_generate else output.sequences
        sequences = self._for_tokenizer(decoded, options)
        return self._output(decoded, sequences, options) if options.return_dict_in_generate else sequences

    def _edited(self, decoded: Decoded, pixel_values: Tensor | None, options: Options) -> GenerateOutput:
        """The drafts less what is doubtful in them. Only pixels can show that a picture is blank."""
        editor, count, rows = self.editor, options.num_return_sequences, []
        blanks = [] if pixel_values is None else list(map(blank_caption, pixel_values.float().numpy(force=True)))
        for number, draft in enumerate(decoded.rows()):
            wording = options.wording(editor.lexicon, options.is_usual(number % count))
            if options.keeps_padding:
                wording = replace(wording, keeps_shape=True)
            rows.append(editor.row(draft, wording, blanks[number // count] if blanks else None))

        def column(key: str) -> Any:
            return None if rows[0].get(key) is None else [row[key] for row in rows]

        device = decoded.sequences.device
        ids = [self.encoder.lexicon.tokenizer_ids(caption.split()) for caption in column("caption")]
        trust, review = (torch.tensor(column(key), device=device) for key in ("trust", "review"))
        verdicts = (trust, review, column("kind"), column("keywords"), column("phrases"))
        return GenerateOutput(padded_table(ids).to(device), decoded.sequences_scores, column("boxes"), None, *verdicts)

    def _for_tokenizer(self, decoded: Decoded, options: Options) -> Tensor:
        """Ids that the tokenizer decodes. It lacks the user's own words, which are spelled in bytes."""
        sequences = decoded.sequences
        if self.config.names is None:
            return sequences
        lexicon, rows = self.encoder.lexicon, []
        if options.keeps_padding and len(lexicon.words) == lexicon.vocab_size:
            return sequences
        for ids, pins in zip(sequences.tolist(), decoded.pins or [{}] * len(sequences), strict=True):
            words = [pins.get(place) or lexicon.words[index] for place, index in enumerate(ids) if index != PAD]
            rows.append(lexicon.tokenizer_ids(words))
        return padded_table(rows).to(sequences.device)

    def _output(self, decoded: Decoded, sequences: Tensor, options: Options) -> GenerateOutput:
        boxes = kinds = keywords = None
        if decoded.box_types is not None and decoded.box_lengths is not None:
            boxes = list(map(boxes_text, decoded.box_types.tolist(), decoded.box_lengths.tolist()))
        if decoded.kinds is not None:
            kinds = [KINDS[kind] for kind in decoded.kinds.tolist()]
        if decoded.keywords is not None and options.keywords:
            keywords = [self.encoder.lexicon.keywords(row, options.keywords) for row in decoded.keywords.tolist()]
        verdicts = (decoded.trust, decoded.review, kinds, keywords)
        return GenerateOutput(sequences, decoded.sequences_scores, boxes, decoded.attentions, *verdicts)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        """Load a model. Weights that are damaged or missing are an error: they are never made up."""
        name, wants_report = pretrained_model_name_or_path, kwargs.pop("output_loading_info", False)
        if "generation_config" not in kwargs:
            check_json_files(name, kwargs, "generation_config.json")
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
            write_model_code(Path(save_directory))
            if not (card := Path(save_directory, "README.md")).exists():
                card.write_text(_PLAIN_CARD.format(type=self.config.model_type), encoding="utf-8")
        super().save_pretrained(save_directory, *args, **kwargs)
        if kwargs.get("is_main_process", True):
            give_usual_mode(*Path(save_directory).glob("model*.safetensors"))

    def _get_files_timestamps(self, working_dir: str | os.PathLike) -> dict[str, float]:
        """`save_pretrained(push_to_hub=True)` uploads what is new since this call, which must include the code."""
        code = {path.name for path in model_code()}
        return {name: time for name, time in super()._get_files_timestamps(working_dir).items() if name not in code}

"""The configuration of every model family, and the version of the saved format."""

from typing import Any, ClassVar

from huggingface_hub.dataclasses import strict
from transformers import AutoConfig, PreTrainedConfig
from transformers.configuration_utils import SubConfigSpec

from ...core.errors import InputError
from ...core.lexicon import KINDS, split_description
from ...core.tokens import BOS, BYTE_TOKENS, EOS, PAD, SPECIAL_TOKENS

FORMAT_VERSION = 3

DETECTORS = ("detr",)  # backbones that give regions, not a grid
# docs/architecture.md says what each of the editor's thresholds does.
THRESHOLDS = "trait verb role of action phrase further sense name head kind description keyword review".split()


@strict
class CaptionConfig(PreTrainedConfig):
    """What all families share: the backbone, the vocabulary and the size of the decoder.

    Args:
        vision_config: The frozen backbone's config. Without one, the model takes `image_features` only.
        backbone_name, backbone_revision: Where the backbone's weights came from. Never loaded from here.
        grid_size: The backbone's grid is pooled to this many cells a side, after one summary token. With 0,
            the summary is all.
        num_regions: The regions that a detector backbone keeps.
        kept_patches: For each layer of a SigLIP backbone, the most patches that it passes on. It merges the others.
        register_tokens: Whether SigLIP's registers become tokens of their own when patches are merged. At another image
            size than the backbone's they always do.
        tuned_backbone: Whether the backbone's small weights were trained, to make up for fewer patches.
        feature_size: The width of `image_features`.
        vocabulary: Every token, in the order of its id. `generate` needs it for pinned words.
        max_words: The longest caption, in training and in decoding.
        feature_dropout: Dropout on the image features as they enter the encoder.
        names: An open vocabulary: the names of things that the model retrieves and copies, each as "singular|plural".
            A name that takes no article has nothing after the bar.
        num_names: How many of them the decoder is offered for each image.
        common_words: The ids below this are words that the decoder has learned. A name that is one of them shares
            its token, and any other name is only copied.
        descriptions: What an open vocabulary calls pictures that are not photos, each as "kind|caption".
        truth_head: Whether an open vocabulary scores each word's truth, and leaves out what is doubtful.
        word_classes: Where its training captions' phrases begin and end, as `Grammar` takes it.
        thresholds: For each of `THRESHOLDS`, the least trust with which the editor keeps a part: 0 unless given.
    """

    sub_configs_defaults: ClassVar[dict[str, SubConfigSpec]] = {
        "vision_config": SubConfigSpec(AutoConfig, model_type="siglip_vision_model", optional=True)
    }
    model_class: ClassVar[str] = ""  # "module.Class", for folders loaded as remote code
    takes_names: ClassVar[bool] = False  # whether the family can have an open vocabulary
    keys_to_ignore_at_inference: ClassVar[list[str]] = ["losses", "sa_logits"]

    format_version: int = FORMAT_VERSION
    vision_config: dict | PreTrainedConfig | None = None
    backbone_name: str | None = None
    backbone_revision: str | None = None
    grid_size: int = 4
    num_regions: int = 36
    kept_patches: list[int] | None = None
    register_tokens: bool = True
    tuned_backbone: bool = False
    feature_size: int = 2048
    vocab_size: int = 9487 + len(SPECIAL_TOKENS)
    vocabulary: list[str] | None = None
    max_words: int = 16
    hidden_size: int = 512
    intermediate_size: int = 2048
    num_attention_heads: int = 8
    encoder_layers: int = 6
    decoder_layers: int = 6
    dropout: float | int = 0.1
    feature_dropout: float | int = 0.5
    label_smoothing: float | int = 0.0
    names: list[str] | None = None
    num_names: int = 10
    common_words: int = 0
    descriptions: list[str] | None = None
    truth_head: bool = False
    word_classes: dict[str, list[str]] | None = None
    thresholds: dict[str, float | int] | None = None
    pad_token_id: int | None = PAD  # `Trainer` looks for these here
    bos_token_id: int | None = BOS
    eos_token_id: int | list[int] | None = EOS

    def __post_init__(self, **kwargs: Any) -> None:
        if self.format_version > FORMAT_VERSION:
            raise InputError(
                f"This model has format version {self.format_version}, and this hf-caption reads up to "
                f"{FORMAT_VERSION}. Upgrade hf-caption."
            )
        if __name__.startswith("hf_caption."):
            # The installed package registers its own pipeline. This entry would make it ask for trust_remote_code.
            kwargs.pop("custom_pipelines", None)
        super().__post_init__(**kwargs)

    @property
    def on_grid(self) -> bool:
        """Whether image features are a summary and a grid, and not regions."""
        return isinstance(self.vision_config, PreTrainedConfig) and self.vision_config.model_type not in DETECTORS

    def validate_sizes(self) -> None:
        sizes = ("feature_size", "max_words", "hidden_size", "intermediate_size", "num_attention_heads")
        for name in (*sizes, "num_regions", "num_names", "decoder_layers"):
            if getattr(self, name) < 1:
                raise InputError(f"{name} must be 1 or more, not {getattr(self, name)}.")
        if self.grid_size < 0:
            raise InputError(f"grid_size must be 0 or more, not {self.grid_size}.")
        for name in ("dropout", "feature_dropout", "label_smoothing"):
            if not 0 <= getattr(self, name) < 1:
                raise InputError(f"{name} must be at least 0 and below 1, not {getattr(self, name)}.")
        if self.hidden_size % self.num_attention_heads:
            raise InputError(f"hidden_size ({self.hidden_size}) must be a multiple of num_attention_heads.")
        if self.vocab_size <= len(SPECIAL_TOKENS):
            raise InputError(f"vocab_size must leave room for a word after the {len(SPECIAL_TOKENS)} special tokens.")
        if self.vocabulary is not None and len(self.vocabulary) != self.vocab_size:
            raise InputError(f"vocabulary has {len(self.vocabulary)} tokens, but vocab_size is {self.vocab_size}.")

    def validate_names(self) -> None:
        if self.names is None:
            return
        if not self.takes_names:
            raise InputError(f"A {self.model_type} model cannot have an open vocabulary: leave out names.")
        if self.grid_size != 0:
            raise InputError("An open vocabulary reads the backbone's summary alone: set grid_size to 0.")
        if len(self.names) < self.num_names:
            raise InputError(f"num_names is {self.num_names}, and there are only {len(self.names)} names.")
        if not {"a", "an", "some", *BYTE_TOKENS} <= set(self.vocabulary or ()):
            raise InputError("An open vocabulary needs a vocabulary with the articles and the byte tokens.")
        if not self.descriptions or any(split_description(each)[0] not in KINDS[1:] for each in self.descriptions):
            raise InputError(f"An open vocabulary needs descriptions, each of one of the kinds {', '.join(KINDS[1:])}.")

    def validate_truth(self) -> None:
        if self.truth_head and self.names is None:
            raise InputError("A truth head needs an open vocabulary: give names, or leave out truth_head.")
        for name, value in (self.thresholds or {}).items():
            if name not in THRESHOLDS or not 0 <= value <= 1:
                raise InputError(f"thresholds takes {', '.join(THRESHOLDS)}, each from 0 to 1, not {name}: {value}.")

    def validate_merging(self) -> None:
        if self.kept_patches and min(self.kept_patches) < 1:
            raise InputError(f"kept_patches must all be 1 or more, not {self.kept_patches}.")
        if self.kept_patches and isinstance(vision := self.vision_config, PreTrainedConfig):
            if vision.model_type != "siglip_vision_model":
                raise InputError(f"kept_patches needs a SigLIP backbone, not {vision.model_type}.")
            if len(self.kept_patches) > vision.num_hidden_layers:
                raise InputError(f"kept_patches has more entries than the {vision.num_hidden_layers} backbone layers.")

    def to_diff_dict(self) -> dict[str, Any]:
        """What is saved: the settings, and where a reader without the package finds the code."""
        saved = super().to_diff_dict()
        saved["auto_map"] = {
            "AutoConfig": f"configuration.{type(self).__name__}",
            "AutoModel": self.model_class,
            "AutoModelForImageTextToText": self.model_class,
        }
        saved["custom_pipelines"] = {"image-to-text": {"impl": "pipeline.CaptionPipeline", "pt": ["AutoModel"]}}
        return saved


@strict
class BoFiCapConfig(CaptionConfig):
    """BoFiCap: bound phrase boxes, then fill them. The defaults are the paper's size.

    Args:
        box_level: The depth at which trees are cut into boxes; -1 takes the finest phrases.
        max_boxes: The most boxes in a caption.
        fill_modes: The fillings that are trained: both is the paper's joint training.
        imitation: Whether NA filling imitates SA filling, when both are trained.
        reveal_rate: The share of training captions that show the words of some boxes, as pinning does.
        length_hint_rate: The share of training captions whose length is told to the bounding module.
        sa_inputs: What SA filling reads. "copy" is the paper's position-wise copy of the previous box. With "reveal"
            it reads all that NA filling does, and the words of all earlier boxes in their own places. With "words"
            each word of a box reads all the words before it, and so does the bounding of each box.
    """

    model_type = "boficap"
    model_class = "modeling_boficap.BoFiCapModel"
    takes_names = True

    box_level: int = -1
    max_boxes: int = 16
    fill_modes: list[str] | tuple[str, ...] = ("na", "sa")
    imitation: bool = True
    reveal_rate: float | int = 0.25
    length_hint_rate: float | int = 0.3
    sa_inputs: str = "copy"

    @property
    def reads_words(self) -> bool:
        return self.sa_inputs == "words" and "sa" in self.fill_modes

    def validate_boxes(self) -> None:
        if self.box_level != -1 and self.box_level < 1:
            raise InputError(f"box_level must be -1, or 1 or more, not {self.box_level}.")
        if self.max_boxes < 1:
            raise InputError(f"max_boxes must be 1 or more, not {self.max_boxes}.")
        if not self.fill_modes or not set(self.fill_modes) <= {"na", "sa"}:
            raise InputError(f"fill_modes must hold 'na', 'sa' or both, not {self.fill_modes!r}.")
        if self.sa_inputs not in ("copy", "reveal", "words"):
            raise InputError(f"sa_inputs must be 'copy', 'reveal' or 'words', not {self.sa_inputs!r}.")
        if self.names is not None and "sa" in self.fill_modes and self.sa_inputs == "copy":
            raise InputError("SA filling with an open vocabulary needs sa_inputs='reveal' or 'words'.")


@strict
class CaptionTransformerConfig(CaptionConfig):
    """The autoregressive Transformer (the paper's AIC): BoFiCap's teacher and baseline."""

    model_type = "caption_transformer"
    model_class = "modeling_transformer.CaptionTransformerModel"
    takes_names = True


@strict
class CaptionNAICConfig(CaptionConfig):
    """The vanilla non-autoregressive baseline (the paper's NAIC)."""

    model_type = "caption_naic"
    model_class = "modeling_naic.CaptionNAICModel"


@strict
class VisconConfig(CaptionConfig):
    """VISCON: a convolutional decoder. The defaults are VISCON-Att.

    Args:
        kernel_size: The positions that each layer reads: its own, and those just before it.
        attention: "dot" or "additive" for VISCON-Att, and None for VISCON-Base.
    """

    model_type = "viscon"
    model_class = "modeling_viscon.VisconModel"

    kernel_size: int = 5
    attention: str | None = "dot"
    max_words: int = 25
    encoder_layers: int = 0
    decoder_layers: int = 2
    label_smoothing: float | int = 0.1

    def validate_convolution(self) -> None:
        if self.kernel_size < 1:
            raise InputError(f"kernel_size must be 1 or more, not {self.kernel_size}.")
        if self.attention not in (None, "dot", "additive"):
            raise InputError(f"attention must be 'dot', 'additive' or None, not {self.attention!r}.")


@strict
class CaptionLSTMConfig(CaptionConfig):
    """The CNN+LSTM baseline."""

    model_type = "caption_lstm"
    model_class = "modeling_lstm.CaptionLSTMModel"

    max_words: int = 25
    encoder_layers: int = 0
    decoder_layers: int = 1

"""Images to pixel tensors, and captions to and from word ids."""

import logging
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from tokenizers.models import WordLevel
from transformers import BatchFeature, PreTrainedTokenizerBase, ProcessorMixin

from ...core.chunks import box_starts, rough_boxes
from ...core.errors import InputError
from ...core.pictures.images import image_pixels
from ...core.tokens import EOS, PAD, SPECIAL_TOKENS, UNK, UNNAMED_TOKEN
from .folders import check_json_files, read_json

logger = logging.getLogger(__name__)


def split_words(tokenizer: PreTrainedTokenizerBase, text: str) -> list[str]:
    """The words of a text as the tokenizer sees them, whether or not it knows them. Equal words share their memory."""
    backend = tokenizer.backend_tokenizer
    return [
        sys.intern(word) for word, _ in backend.pre_tokenizer.pre_tokenize_str(backend.normalizer.normalize_str(text))
    ]


class CaptionProcessor(ProcessorMixin):
    """Prepares inputs for every family, and decodes their output.

    An image is resized to a square without cropping, so that its caption can speak of all of it.

    Args:
        tokenizer: The word-level tokenizer.
        image_size: The side of the square, in pixels.
        image_mean, image_std: The backbone's normalisation, for values from 0 to 1.
        max_words: Where training captions are cut. Loading takes this from the model's config.
        box_level: For a model with boxes, the depth at which trees are cut. Loading takes this from it too.
    """

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        image_size: int = 224,
        image_mean: Sequence[float] = (0.5, 0.5, 0.5),
        image_std: Sequence[float] = (0.5, 0.5, 0.5),
        max_words: int | None = None,
        box_level: int | None = None,
    ) -> None:
        super().__init__(tokenizer)
        self.image_size, self.image_mean, self.image_std = image_size, list(image_mean), list(image_std)
        self.max_words, self.box_level = max_words, box_level
        self._has_reported_unknown = False

    def __call__(  # type: ignore[override]
        self,
        images: Any = None,
        text: str | list[str] | None = None,
        return_tensors: str | None = None,
        **kwargs: Any,
    ) -> BatchFeature:
        """`pixel_values` for one image or a list, and padded `input_ids` for text, to pass as `labels`.

        Images with text are a training batch. It also has `attention_mask`, and for BoFiCap `box_starts`, and its
        captions are cut at the model's limit. `padding="max_length"` pads to that limit.

        An image is a path, URL, bytes, array or PIL image. Other arguments go to the tokenizer.
        """
        data: dict[str, Any] = {}
        if images is not None:
            images = images if isinstance(images, list | tuple) else [images]
            if not images:
                raise InputError("images is empty: pass at least one.")
            data["pixel_values"] = np.stack([self.pixels(image) for image in images])
        if text is not None:
            data |= self._text([text] if isinstance(text, str) else list(text), images is not None, kwargs)
        elif kwargs.keys() - {"padding"}:
            raise InputError(f"Without text, the processor has no use for: {', '.join(kwargs)}.")
        if not data:
            raise InputError("Pass images, text or both.")
        return BatchFeature(data, tensor_type=return_tensors)

    def _text(self, texts: list[str], with_images: bool, settings: dict[str, Any]) -> dict[str, Any]:
        # An empty text is the image-text-to-text pipeline's "no prompt", and gets no end token.
        settings = {"padding": True, "add_special_tokens": any(texts)} | settings
        to_limit = settings["padding"] == "max_length" and self.max_words is not None
        if to_limit and settings.get("max_length") is None:
            settings["max_length"] = (self.max_words or 0) + 1
        rows = self.tokenizer(texts, **settings)["input_ids"]
        self.report_unknown([text for text, row in zip(texts, rows, strict=True) if UNK in row])
        if not (any(texts) and (with_images or to_limit)):
            return {"input_ids": rows}

        # The tokenizer cannot cut at the model's limit: it would end each cut caption with the end token.
        rows = [self.cut([token for token in row if token != PAD]) for row in rows]
        padding = {key: settings[key] for key in ("padding", "max_length", "pad_to_multiple_of") if key in settings}
        batch = dict(self.tokenizer.pad({"input_ids": rows}, return_attention_mask=True, **padding))
        if self.box_level is not None:
            starts = [box_starts(rough_boxes(self.split(text)[: self.max_words])) for text in texts]
            batch["box_starts"] = [
                (row + [0] * len(ids))[: len(ids)] for row, ids in zip(starts, batch["input_ids"], strict=True)
            ]
        return batch

    def cut(self, ids: list[int]) -> list[int]:
        """A caption that is too long loses its end token too, or the model would learn to stop mid-phrase."""
        words = len(ids) - (ids[-1:] == [EOS])
        return ids if self.max_words is None or words <= self.max_words else ids[: self.max_words]

    def split(self, text: str) -> list[str]:
        return split_words(self.tokenizer, text)

    def _unknown_words(self, captions: Iterable[str]) -> list[str]:
        words = dict.fromkeys(word for caption in captions for word in self.split(caption))
        return [word for word in words if self.tokenizer.convert_tokens_to_ids(word) == UNK]

    def report_unknown(self, captions: Sequence[str]) -> None:
        """Warn, once, if these captions hold words that the tokenizer lacks."""
        if not self._has_reported_unknown and (words := self._unknown_words(captions)):
            self._has_reported_unknown = True
            logger.warning(
                f"Words that the model lacks became <unk>, and cannot be learned: {', '.join(words[:10])}. Call "
                "processor.add_words(captions), and then model.resize_token_embeddings(len(processor.tokenizer))."
            )

    def add_words(self, captions: Iterable[str]) -> list[str]:
        """Give the tokenizer the words of these captions that it lacks, and return them."""
        added = self._unknown_words([captions] if isinstance(captions, str) else captions)
        ids = {token: index for index, token in enumerate(self.tokens() + added)}
        self.tokenizer.backend_tokenizer.model = WordLevel(ids, unk_token=SPECIAL_TOKENS[UNK])
        return added

    def tokens(self) -> list[str]:
        """Every token, in the order of its id."""
        return self.tokenizer.convert_ids_to_tokens(list(range(len(self.tokenizer))))

    def pixels(self, image: Any) -> np.ndarray:
        """One image as normalised values of shape (3, size, size)."""
        return image_pixels(image, self.image_size, self.image_mean, self.image_std)

    @property
    def model_input_names(self) -> list[str]:
        return ["pixel_values"]

    def follow(self, settings: dict[str, Any]) -> None:
        """From now on, prepare captions for a model with this config."""
        self.max_words, self.box_level = settings.get("max_words"), settings.get("box_level")

    def check_against(self, settings: dict[str, Any], name: object) -> None:
        """Refuse a tokenizer that would turn the ids of a model with this config into the wrong words."""
        tokens = self.tokens()
        named = [
            tokens[index] if token == UNNAMED_TOKEN.format(index) and index < len(tokens) else token
            for index, token in enumerate(settings.get("vocabulary") or tokens)
        ]
        spare = [UNNAMED_TOKEN.format(index) for index in range(len(tokens), len(named))]  # from pad_to_multiple_of
        if settings.get("vocab_size", len(named)) != len(named) or named != tokens + spare:
            raise InputError(f"The tokenizer of {name} does not match the model's vocabulary: restore tokenizer.json.")

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        name = pretrained_model_name_or_path
        check_json_files(name, kwargs, "processor_config.json", "tokenizer_config.json", "tokenizer.json")
        settings = read_json(name, kwargs, "config.json")
        processor = super().from_pretrained(name, *args, **kwargs)
        if settings is not None:
            processor.check_against(settings, name)
            processor.follow(settings)
        return processor

    def to_dict(self) -> dict[str, Any]:
        saved = {key: value for key, value in super().to_dict().items() if key != "_has_reported_unknown"}
        return saved | {"auto_map": {"AutoProcessor": "processing.CaptionProcessor"}}

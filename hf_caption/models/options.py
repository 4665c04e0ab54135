"""The arguments of `generate`: gathered from the call and the generation config, then checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from transformers import GenerationConfig

from .configuration import CaptionConfig
from .errors import InputError
from .wording import check_wording

MAX_CAPTIONS = 1000  # beams, or captions an image

# Arguments that any model honours at these values, because they then ask for nothing.
_NEUTRAL = {
    "num_beams": 1,
    "output_scores": False,
    "output_logits": False,
    "output_attentions": False,
    "output_hidden_states": False,
    "synced_gpus": False,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}


def check_count(name: str, value: object, least: int = 1, most: int | None = None) -> None:
    if value is not None and (isinstance(value, bool) or not isinstance(value, int) or value < least):
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    if isinstance(value, int) and most is not None and value > most:
        raise InputError(f"{name} is {value:,}, and the limit is {most:,}.")


def _saved_settings(config: GenerationConfig) -> dict[str, Any]:
    saved = {k: v for k, v in vars(config).items() if v is not None and k[0] != "_" and k != "transformers_version"}
    defaults = {k: v for k, v in config._get_default_generation_params().items() if v is not None}
    if defaults.keys() <= saved.keys():  # Seq2SeqTrainer fills in all of transformers' defaults, which nobody chose
        return {name: value for name, value in saved.items() if name not in defaults or value != defaults[name]}
    return saved


@dataclass(frozen=True, kw_only=True)
class Options:
    """What every family takes. A family adds its own in a subclass; any other argument is an error.

    Args:
        keywords: Give at most this many keywords, the surest first.
        detail: "brief" for the subject alone, "normal" for all that is sure, or "full" for the whole draft.
        without: Words and names that no caption or keyword may hold, in the singular or the plural.
        neutral: Say "a person" and "a child", and make no guess at gender.
    """

    max_new_tokens: int | None = None
    do_sample: bool = False
    temperature: float = 1.0
    num_return_sequences: int = 1
    use_cache: bool = True
    return_dict_in_generate: bool = False
    keywords: int = 0
    detail: str | None = None
    without: Sequence[str] | None = None
    neutral: bool = False

    def __post_init__(self) -> None:
        check_count("max_new_tokens", self.max_new_tokens)
        check_count("num_return_sequences", self.num_return_sequences, most=MAX_CAPTIONS)
        check_count("keywords", self.keywords, least=0)
        check_wording(self.detail, self.without, self.neutral)
        if not self.temperature > 0:
            raise InputError(f"temperature must be above 0, not {self.temperature!r}.")
        if self.temperature != 1 and not self.do_sample:
            raise InputError("temperature has no effect without do_sample=True.")

    @property
    def is_steered(self) -> bool:
        """Whether the user has set the caption's shape."""
        return False

    @property
    def keeps_padding(self) -> bool:
        """Whether the captions are padded to the word limit, and not to the longest of them."""
        return False

    def word_limit(self, config: CaptionConfig) -> int:
        return min(self.max_new_tokens or config.max_words, config.max_words)

    def check_against(self, config: Any) -> None:
        """Refuse what a model of this config cannot do."""
        if self.keywords and config.names is None:
            raise InputError("This model has a closed vocabulary, and so no keywords: use the default model.")
        if (self.detail or self.without or self.neutral) and not config.truth_head:
            raise InputError("detail, without and neutral need a model with a truth head: use the default model.")

    @classmethod
    def gather(cls, model_name: str, config: GenerationConfig, arguments: dict[str, Any]) -> Self:
        """The call's arguments over the config's. None leaves an argument at its default."""
        saved = _saved_settings(config)
        given = {name: value for name, value in arguments.items() if value is not None}
        if given.get("do_sample"):
            saved.pop("num_beams", None)  # a saved beam width must not stand in the way of sampling
        for source in (saved, given):
            if "max_length" in source:  # there is no prompt, so the two limits are one
                source.setdefault("max_new_tokens", source.pop("max_length"))
        values = saved | given
        known = list(cls.__dataclass_fields__)  # torch.compile cannot follow `fields`
        refused = [
            k for k, v in values.items() if k not in known and not (k in _NEUTRAL and v in (_NEUTRAL[k], [_NEUTRAL[k]]))
        ]
        if refused:
            raise InputError(f"{model_name} cannot honour {', '.join(refused)}. It takes: {', '.join(known)}.")
        return cls(**{name: value for name, value in values.items() if name in known})

"""The arguments of `generate`: gathered from the call and the generation config, then checked. No torch is needed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from .editor.wording import Wording, check_wording
from .errors import InputError
from .lexicon import Lexicon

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

    @property
    def is_sampled(self) -> bool:
        return self.do_sample or self.num_return_sequences > 1

    def is_usual(self, number: int) -> bool:
        """Whether an image's caption of this number, from 0, is worded as a lone one would be."""
        return self.num_return_sequences == 1 or (number == 0 and not self.do_sample)

    def wording(self, lexicon: Lexicon, is_usual: bool = True) -> Wording:
        """Further captions of an image are whole unless a `detail` is given: cut short, they would all be alike."""
        return Wording.of(lexicon, vars(self) | {"detail": self.detail or (None if is_usual else "full")})

    def word_limit(self, config: Any) -> int:
        return min(self.max_new_tokens or config.max_words, config.max_words)

    def check_against(self, config: Any) -> None:
        """Refuse what a model of this config cannot do."""
        if self.keywords and config.names is None:
            raise InputError("This model has a closed vocabulary, and so no keywords: use the default model.")
        if (self.detail or self.without or self.neutral) and not config.truth_head:
            raise InputError("detail, without and neutral need a model with a truth head: use the default model.")

    @classmethod
    def gather(cls, model_name: str, settings: Mapping[str, Any], arguments: dict[str, Any]) -> Self:
        """The call's arguments over the model's saved settings. None leaves an argument at its default."""
        saved = dict(settings)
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

"""Word-by-word decoding for any autoregressive family: greedy, sampling and batched beam search."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import (
    LogitsProcessorList,
    NoBadWordsLogitsProcessor,
    NoRepeatNGramLogitsProcessor,
    RepetitionPenaltyLogitsProcessor,
    TemperatureLogitsWarper,
    TopKLogitsWarper,
    TopPLogitsWarper,
)

from ...core.errors import InputError
from ...core.options import MAX_CAPTIONS, Options, check_count
from ...core.tokens import BOS, EOS, PAD, UNK
from ..parts.configuration import CaptionConfig
from ..parts.words import NEVER


class Stepper(Protocol):
    """A model's decoding state for one batch."""

    def step(self, tokens: Tensor) -> Tensor:
        """The next token's logits (rows, vocabulary), given all tokens so far (rows, positions)."""

    def reorder(self, rows: Tensor) -> None:
        """Row i goes on from what was row `rows[i]`, always a row of the same image."""


@dataclass(frozen=True, kw_only=True)
class SearchOptions(Options):
    """`generate`'s arguments for autoregressive models. They mean what they do in transformers."""

    num_beams: int = 1
    length_penalty: float = 1.0
    early_stopping: bool = False
    min_new_tokens: int = 1
    top_k: int | None = None
    top_p: float | None = None
    repetition_penalty: float = 1.0
    no_repeat_ngram_size: int = 0
    bad_words_ids: list[list[int]] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("num_beams", self.num_beams, most=MAX_CAPTIONS)
        check_count("min_new_tokens", self.min_new_tokens, least=0)
        if not isinstance(self.early_stopping, bool):
            raise InputError(f"early_stopping must be True or False, not {self.early_stopping!r}.")
        if self.do_sample and self.num_beams > 1:
            raise InputError("Choose do_sample=True or num_beams above 1, not both.")
        if not self.do_sample and (self.top_k or self.top_p is not None):
            raise InputError("top_k and top_p have no effect without do_sample=True.")
        if not self.do_sample and self.num_return_sequences > self.num_beams:
            raise InputError("num_return_sequences needs do_sample=True, or at least as many beams.")

    def check_against(self, config: CaptionConfig) -> None:
        super().check_against(config)
        if self.min_new_tokens > (limit := self.word_limit(config)):
            raise InputError(f"min_new_tokens is {self.min_new_tokens}, and at most {limit} words fit.")

    def processors(self) -> LogitsProcessorList:
        chosen = LogitsProcessorList()
        if self.repetition_penalty != 1:
            chosen.append(RepetitionPenaltyLogitsProcessor(float(self.repetition_penalty)))
        if self.no_repeat_ngram_size:
            chosen.append(NoRepeatNGramLogitsProcessor(self.no_repeat_ngram_size))
        if self.bad_words_ids:
            chosen.append(NoBadWordsLogitsProcessor(self.bad_words_ids, EOS))
        if self.temperature != 1:
            chosen.append(TemperatureLogitsWarper(float(self.temperature)))
        if self.top_k:
            chosen.append(TopKLogitsWarper(self.top_k))
        if self.top_p is not None:
            chosen.append(TopPLogitsWarper(self.top_p))
        return chosen


def draw(log_probs: Tensor, samples: int = 1) -> Tensor:
    """Sample the last dimension: (..., choices) to (..., samples). Far quicker on a CPU than `multinomial`."""
    cumulative = log_probs.softmax(-1).cumsum(-1)
    points = (1 - torch.rand(*cumulative.shape[:-1], samples, device=cumulative.device)) * cumulative[..., -1:]
    return torch.searchsorted(cumulative, points).clamp(max=cumulative.shape[-1] - 1)


class _Scorer:
    """Next-token log-probabilities, with all that may not come next ruled out."""

    def __init__(self, stepper: Stepper, options: SearchOptions, max_words: int) -> None:
        self.stepper, self.max_words = stepper, max_words
        self.min_words = max(1, options.min_new_tokens)
        self.steps = min(options.max_new_tokens or max_words + 1, max_words + 1)
        self.processors = options.processors()

    def __call__(self, tokens: Tensor) -> Tensor:
        scores = self.stepper.step(tokens).float().log_softmax(-1)
        words = tokens.shape[1] - 1
        scores[:, :EOS] = NEVER
        scores[:, UNK : None if words == self.max_words else UNK + 1] = NEVER
        if words < self.min_words:
            scores[:, EOS] = NEVER
        return self.processors(tokens, scores) if self.processors else scores  # type: ignore[arg-type]


def search(
    stepper: Stepper, images: int, options: SearchOptions, max_words: int, device: torch.device
) -> tuple[Tensor, Tensor]:
    """Captions (images * num_return_sequences, positions), each of one word or more, and their scores."""
    run = beam_search if options.num_beams > 1 else _one_at_a_time
    return run(stepper, images, options, max_words, device)


def _one_at_a_time(
    stepper: Stepper, images: int, options: SearchOptions, max_words: int, device: torch.device
) -> tuple[Tensor, Tensor]:
    scorer = _Scorer(stepper, options, max_words)
    rows = images * options.num_return_sequences
    tokens = torch.full((rows, 1), BOS, device=device)
    totals = torch.zeros(rows, 1, device=device)
    ended = torch.zeros(rows, 1, dtype=torch.bool, device=device)
    for _ in range(scorer.steps):
        scores = scorer(tokens)
        chosen = draw(scores) if options.do_sample else scores.argmax(-1, keepdim=True)
        totals += scores.gather(1, chosen).masked_fill(ended, 0)
        tokens = torch.cat([tokens, chosen.masked_fill(ended, PAD)], dim=1)
        ended |= chosen == EOS
        if ended.all():
            break
    tokens = tokens[:, 1:]
    return tokens, totals[:, 0] / (tokens != PAD).sum(1) ** options.length_penalty


def beam_search(
    stepper: Stepper, images: int, options: SearchOptions, max_words: int, device: torch.device
) -> tuple[Tensor, Tensor]:
    """Each image stops by itself, so its captions do not depend on the rest of the batch."""
    scorer, beams = _Scorer(stepper, options, max_words), options.num_beams
    image = torch.arange(images, device=device)[:, None]
    tokens = torch.full((images * beams, 1), BOS, device=device)
    totals = torch.full((images, beams), NEVER, device=device)
    totals[:, 0] = 0
    kept = torch.full((images, beams, scorer.steps), PAD, device=device)
    kept_scores = torch.full_like(totals, NEVER)
    done = torch.zeros(images, 1, dtype=torch.bool, device=device)

    for length in range(1, scorer.steps + 1):
        scores = scorer(tokens)
        vocabulary = scores.shape[-1]
        # Twice the width, so that a full beam goes on however many of the candidates end here.
        best, index = (totals.view(-1, 1) + scores).view(images, -1).topk(2 * beams)
        source, word = image * beams + index // vocabulary, index % vocabulary
        candidates = torch.cat([tokens[source], word[..., None]], dim=2)  # (images, 2 * beams, 1 + length)
        ends = (word == EOS) | (length == scorer.steps)

        closing = ends[:, :beams] & ~done
        if not closing.is_cpu or closing.any():  # on a GPU, asking costs more than doing
            closed = (best[:, :beams] / length**options.length_penalty).masked_fill(~closing, NEVER)
            kept_scores, order = torch.cat([kept_scores, closed], dim=1).topk(beams)
            padded = F.pad(candidates[:, :beams, 1:], (0, scorer.steps - length), value=PAD)
            kept = torch.cat([kept, padded], dim=1)[image, order]

        totals, alive = best.masked_fill(ends, NEVER).topk(beams)
        worst = kept_scores[:, -1:]
        done |= worst > NEVER if options.early_stopping else worst >= totals[:, :1] / length**options.length_penalty
        if done.all():
            break
        tokens = candidates[image, alive].flatten(0, 1)
        stepper.reorder(source[image, alive].flatten())

    kept, kept_scores = kept[:, : options.num_return_sequences], kept_scores[:, : options.num_return_sequences]
    if kept_scores.isinf().any():
        raise InputError("Fewer captions are possible under these arguments than num_return_sequences asks for.")
    sequences = kept.flatten(0, 1)
    return sequences[:, : int((sequences != PAD).sum(1).max())], kept_scores.flatten()

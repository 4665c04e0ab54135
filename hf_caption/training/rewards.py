"""The reward of self-critical training."""

from collections.abc import Sequence
from functools import lru_cache

from ..metrics.cider import Cider
from ..metrics.fluency import dangles, repeats, slips, without_filler
from ..metrics.ngrams import Counts, count_ngrams
from ..metrics.tokenizer import tokenize
from ..metrics.truth import coco_objects
from ..models.tokens import EOS, PAD, SPECIAL_TOKENS
from .examples import Example
from .recipe import Stage

_END = SPECIAL_TOKENS[EOS]
_word_tokens = lru_cache(maxsize=1 << 17)(tokenize)


def _references(example: Example) -> list[Counts]:
    captions = ([token for word in caption for token in _word_tokens(word)] for caption in example.captions)
    return [count_ngrams([*tokens, _END]) for tokens in captions]


class Reward:
    """CIDEr-D against an example's captions, with the end token counted as a word.

    The stage's penalties are taken off it: for faults, for runs of words that no caption holds, for filler, and for
    objects that none of the image's captions mentions.
    """

    def __init__(self, vocabulary: Sequence[str], stage: Stage, examples: Sequence[Example]) -> None:
        self.stage = stage
        self.cider = Cider(map(_references, {id(example): example for example in examples}.values()))
        self.tokens = [_word_tokens(word) for word in vocabulary]
        self.tokens[PAD], self.tokens[EOS] = [], [_END]

    def __call__(self, example: Example, samples: Sequence[Sequence[int]]) -> list[float]:
        captions = [tuple(token for index in ids for token in self.tokens[index]) for ids in samples]
        distinct = {tokens: count_ngrams(tokens) for tokens in dict.fromkeys(captions)}
        scores = self.cider.score(list(distinct.values()), _references(example))
        present: set[str] = set()
        if self.stage.invention_penalty:
            present = present.union(*(coco_objects().mentioned(" ".join(caption)) for caption in example.captions))
        rewards = {
            tokens: example.weight * score - self._penalty(tokens, counts, present)
            for (tokens, counts), score in zip(distinct.items(), scores, strict=True)
        }
        return [rewards[tokens] for tokens in captions]

    def _penalty(self, tokens: Sequence[str], counts: Counts, present: set[str]) -> float:
        stage, words = self.stage, [token for token in tokens if token != _END]
        novel = sum(len(gram) in (2, 3) and gram not in self.cider.weights for gram in counts)
        penalty = stage.fault_penalty * (repeats(words) + dangles(words))
        penalty += stage.novelty_penalty * novel + stage.slip_penalty * slips(words)
        if stage.filler_penalty:
            penalty += stage.filler_penalty * (len(words) - len(without_filler(words)))
        if stage.invention_penalty:
            penalty += stage.invention_penalty * len(coco_objects().mentioned(" ".join(words)) - present)
        return penalty

"""The word-level tokenizer. How text splits into words is saved inside it."""

from collections import Counter
from collections.abc import Iterable, Sequence

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from transformers import PreTrainedTokenizerBase, PreTrainedTokenizerFast

from ..core.tokens import BYTE_TOKENS, EOS, SPECIAL_TOKENS

# Letters and digits of any script, joined as in t-shirt, man's, h&m, s/m, 3.5 and 1,000. Other marks are dropped.
_WORD = r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*(?:(?:['&/-]|(?<=\p{N})[.,:](?=\p{N}))[\p{L}\p{N}][\p{L}\p{M}\p{N}]*)*%?"


def make_tokenizer(tokens: Sequence[str] = SPECIAL_TOKENS) -> PreTrainedTokenizerBase:
    """A tokenizer over these tokens, which begin with the special ones."""
    pad, bos, eos, unk = SPECIAL_TOKENS
    tokenizer = Tokenizer(models.WordLevel({token: index for index, token in enumerate(tokens)}, unk_token=unk))
    tokenizer.normalizer = normalizers.Sequence(
        [
            normalizers.NFC(),
            normalizers.Lowercase(),
            normalizers.Replace("\u2019", "'"),
            normalizers.Replace(Regex(r" (?=(?:'s|n't)\b)"), ""),  # Flickr's captions come split: "man 's"
        ]
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(_WORD), behavior="removed", invert=True)
    tokenizer.post_processor = processors.TemplateProcessing(single=f"$A {eos}", special_tokens=[(eos, EOS)])
    if BYTE_TOKENS[0] in tokens:  # a word follows a space, and the bytes of a spelled word bring their own
        spaces = decoders.Replace(Regex(r"\A(?!<0x)"), " ")
        steps = [spaces, decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", left=1)]
        tokenizer.decoder = decoders.Sequence(steps)
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        pad_token=pad,
        bos_token=bos,
        eos_token=eos,
        unk_token=unk,
        clean_up_tokenization_spaces=False,
    )


def build_vocabulary(
    captions: Iterable[Sequence[str]], min_count: int, min_size: int = 0, known: Sequence[str] = SPECIAL_TOKENS
) -> list[str]:
    """`known`, then the other words that come `min_count` times or are among the `min_size` commonest.

    The second rule keeps every word of a small data set.
    """
    counts = Counter(word for caption in captions for word in caption)
    ranked = sorted(counts, key=lambda word: (-counts[word], word))
    old = set(known)
    return [
        *known,
        *(w for rank, w in enumerate(ranked) if (counts[w] >= min_count or rank < min_size) and w not in old),
    ]

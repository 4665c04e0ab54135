"""Greedy decoding, sampling and beam search."""

import itertools

import pytest
import torch
from helpers import make_babbler, make_model

from hf_caption.core.tokens import EOS, PAD
from hf_caption.models.base.autoregressive import _Stepper
from hf_caption.models.generation.decoding import SearchOptions, beam_search, draw


@pytest.fixture
def teacher():
    return make_babbler("caption_transformer")


def test_a_real_beam_of_one_is_greedy(teacher):
    inputs = torch.randn(12, 5, 16)
    greedy = teacher.generate(image_features=inputs, return_dict_in_generate=True)
    stepper = _Stepper(teacher, teacher.encode(image_features=inputs), use_cache=True)
    sequences, scores = beam_search(stepper, 12, SearchOptions(), teacher.config.max_words, inputs.device)
    assert torch.equal(sequences, greedy.sequences)
    torch.testing.assert_close(scores, greedy.sequences_scores)


@pytest.mark.parametrize("length_penalty", [0.0, 1.0])
def test_a_full_beam_equals_exhaustive_search(length_penalty):
    model = make_model("caption_transformer", vocab_size=7, vocabulary=None, max_words=3)
    captions = [[*ids, EOS] + [PAD] * (3 - n) for n in (1, 2, 3) for ids in itertools.product((4, 5, 6), repeat=n)]
    labels, inputs = torch.tensor(captions), torch.randn(1, 5, 16)
    chosen = model(image_features=inputs, labels=labels).logits.log_softmax(-1).gather(2, labels[..., None])[..., 0]
    scores, best = ((chosen * (labels != PAD)).sum(1) / (labels != PAD).sum(1) ** length_penalty).topk(5)
    found = model.generate(
        image_features=inputs,
        num_beams=39,
        num_return_sequences=5,
        length_penalty=length_penalty,
        return_dict_in_generate=True,
    )
    assert torch.equal(found.sequences, labels[best, : found.sequences.shape[1]])
    torch.testing.assert_close(found.sequences_scores, scores)


def test_draws_follow_the_distribution():
    chances = torch.tensor([0.0, 0.1, 0.0, 0.6, 0.3, 0.0])
    counts = draw(chances.log(), 20_000).bincount(minlength=6)
    torch.testing.assert_close(counts / 20_000, chances, atol=0.015, rtol=0)
    assert counts[chances == 0].sum() == 0


def test_sampling_varies_and_narrows_to_greedy(teacher):
    inputs = {"image_features": torch.randn(2, 5, 16)}
    samples = teacher.generate(**inputs, do_sample=True, temperature=2.0, num_return_sequences=8)
    assert len(samples) == 16 and len(samples.unique(dim=0)) > 8
    for narrow in ({"top_k": 1}, {"top_p": 1e-6}, {"temperature": 1e-4}):
        assert torch.equal(teacher.generate(**inputs, do_sample=True, **narrow), teacher.generate(**inputs))


@pytest.mark.parametrize("beams", [1, 3])
def test_constraints_hold(teacher, beams):
    arguments = {"min_new_tokens": 6, "max_new_tokens": 6, "no_repeat_ngram_size": 1, "bad_words_ids": [[5], [9]]}
    for row in teacher.generate(image_features=torch.randn(4, 5, 16), num_beams=beams, **arguments).tolist():
        assert len(set(row) - {PAD, EOS, 5, 9}) == len(row) == 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mode": "na"}, "cannot honour mode"),
        ({"boxes": "NP:2"}, "cannot honour boxes"),
        ({"num_beams": 2, "num_return_sequences": 3}, "as many beams"),
        ({"num_beams": 2, "do_sample": True}, "not both"),
        ({"top_k": 5}, "without do_sample"),
        ({"min_new_tokens": 11}, "at most 10 words"),
    ],
)
def test_bad_arguments(teacher, arguments, message):
    with pytest.raises(ValueError, match=message):
        teacher.generate(image_features=torch.randn(1, 5, 16), **arguments)

"""Keeping a device busy: batches are loaded ahead, and the reward stays on the device."""

import random
import threading

import numpy as np
import pytest
import torch
from accelerate.utils import send_to_device
from helpers import needs
from safetensors.torch import load_file

from hf_caption.core.tokens import EOS, SPECIAL_TOKENS
from hf_caption.data.features import load_features
from hf_caption.metrics.cider import Cider, Texts, token_hash
from hf_caption.prefetching import prefetched
from hf_caption.training import train
from hf_caption.training.examples import Example
from hf_caption.training.loop import batches
from hf_caption.training.loop.objectives import CrossEntropy
from hf_caption.training.loop.rewards import Reward
from hf_caption.training.recipe import Stage

GPU = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))


def random_captions(generator, count):
    """Few words, so that n-grams come twice and captions overlap. Some captions are empty."""
    return [generator.choices("abcde", k=generator.randrange(12)) for _ in range(count)]


@pytest.mark.parametrize("seed", range(5))
def test_many_samples_an_image_score_as_in_coco_caption(seed):
    needs("pycocoevalcap")
    from pycocoevalcap.cider.cider import Cider as Theirs

    generator = random.Random(seed)
    references = [random_captions(generator, generator.randint(1, 6)) for _ in range(20)]
    samples = [random_captions(generator, 3) for _ in references]
    found = Cider(references)(Texts.of(samples), Texts.of(references))
    truths = {image: [" ".join(each) for each in group] for image, group in enumerate(references)}
    for place in range(3):
        _, expected = Theirs().compute_score(truths, {i: [" ".join(group[place])] for i, group in enumerate(samples)})
        assert found[:, place].tolist() == pytest.approx(expected.tolist(), abs=1e-9)


def test_gaps_in_a_table_of_tokens_are_closed():
    references = [[["a", "red", "bus"]], [["the", "dog"]]]
    a, red, bus, the, dog = map(token_hash, "a red bus the dog".split())
    table = Texts.of_table(torch.tensor([[[a, 0, red, 0, 0, bus]], [[0, 0, the, dog, 0, 0]]]))
    assert Cider(references)(table, Texts.of(references)).flatten().tolist() == pytest.approx([7.5, 5.0])


@pytest.mark.parametrize("device", ["meta", GPU])
def test_the_reward_never_waits_for_the_device(device):
    """A meta tensor has no values to wait for, so any wait is an error."""
    examples = [Example(None, [("a", "red", "bus")]), Example(None, [("the", "dog's", "bus"), ("a", "dog's")])]
    stage = Stage(epochs=1, batch_size=2, learning_rate=1, novelty_penalty=0.1)
    reward = Reward([*SPECIAL_TOKENS, "a", "red", "bus", "the", "dog's"], stage, examples)
    samples = torch.tensor([[[4, 5, 6, EOS], [4, 6, EOS, 0]], [[7, 8, 6, EOS], [8, 8, 8, 8]]])
    expected = reward(samples, reward.targets(examples))
    assert expected[0, 0] == pytest.approx(10)

    inputs = send_to_device((samples, reward.targets(examples)), device)
    reward.to(device)
    if device == "meta":
        assert reward(*inputs).shape == expected.shape
        return
    torch.cuda.set_sync_debug_mode("error")
    try:
        found = reward(*inputs)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    torch.testing.assert_close(found.cpu(), expected)


@pytest.mark.parametrize("threads", [0, 1, 4])
def test_prefetching_keeps_the_order_and_passes_errors_on(threads):
    results = prefetched(lambda number: 60 // number, [1, 2, 3, 4, 5, 6, 0, 10], threads)
    assert [next(results) for _ in range(6)] == [60, 30, 20, 15, 12, 10]
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_prefetching_reads_only_so_far_ahead():
    items = iter(range(100))
    results = prefetched(str, items, 4)
    next(results)
    results.close()
    assert next(items) == 5


def test_the_next_batch_is_loaded_during_a_step(recipe, shapes, tmp_path, monkeypatch):
    load, forward, loaded, overlaps = CrossEntropy.load, CrossEntropy.forward, threading.Semaphore(0), []

    def noting_load(*given):
        loaded.release()
        return load(*given)

    def waiting_forward(*given):
        if not overlaps:
            overlaps.append(all(loaded.acquire(timeout=30) for _ in range(2)))
        return forward(*given)

    monkeypatch.setattr(CrossEntropy, "load", noting_load)
    monkeypatch.setattr(CrossEntropy, "forward", waiting_forward)
    train(recipe(), shapes, tmp_path / "run", overrides={"max_steps": 2})
    assert overlaps == [True]
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("prefetch")]


def test_the_number_of_loading_threads_changes_no_weight(recipe, shapes, tmp_path, monkeypatch):
    scst = {"objective": "scst", "captions_per_image": 3, "always_kept": True, "accumulation": 2}
    path, weights = recipe(stages={"human": {"epochs": 2}, "scst": scst}), []
    for threads in (0, 4):
        monkeypatch.setattr(batches, "loading_threads", lambda _, threads=threads: threads)
        folder = train(path, shapes, tmp_path / str(threads), device="cpu")
        weights.append(load_file(folder / "model.safetensors"))
    torch.testing.assert_close(*weights, rtol=0, atol=0)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize(("dtype", "order"), [("float32", "C"), ("float16", "C"), ("float64", "F")])
def test_features_load_as_numpy_wrote_them(dtype, order, version, tmp_path):
    features, path = np.arange(70).reshape(10, 7).astype(dtype, order=order), tmp_path / "1.npy"
    with path.open("wb") as file:
        np.lib.format.write_array(file, features, version)
    assert load_features(path).tolist() == features.tolist()
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ValueError, match="1.npy are cut short"):
        load_features(path)

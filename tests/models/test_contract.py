"""What every family must do. A new family joins by being registered."""

import pytest
import torch
from helpers import FAMILIES, make_babbler, make_model
from transformers import AutoModel, AutoModelForImageTextToText

from hf_caption.core.lexicon import boxes_text
from hf_caption.core.tokens import BOS, EOS, PAD, UNK
from hf_caption.models.base.autoregressive import _Stepper
from hf_caption.models.generation.decoding import SearchOptions, beam_search
from hf_caption.registration import FAMILIES as CLASSES


def ways(family):
    """Each way of decoding that a family's options offer."""
    options = family.options_class.__dataclass_fields__
    return (
        [{"mode": "na"}, {"mode": "sa"}]
        if "mode" in options
        else [{}, {"num_beams": 3}][: 1 + ("num_beams" in options)]
    )


WAYS = {family.config_class.model_type: ways(family) for family in CLASSES}
AUTOREGRESSIVE = [family for family in FAMILIES if {"num_beams": 3} in WAYS[family]]
every_way = pytest.mark.parametrize(("family", "way"), [(f, way) for f in FAMILIES for way in WAYS[f]], ids=str)
LABELS = torch.tensor(
    [[4, 5, 7, 9, 10, 11, 13, EOS], [4, 8, 9, EOS, PAD, PAD, PAD, PAD], [11, 12, 14, 6, EOS, 0, 0, 0]]
)
BOXES = ["NP:3 VP:2 NP:2", "NP:2 VP:1", "NP:2 VP:2"]


def targets(model, rows=slice(None)):
    return {"labels": LABELS[rows]} | ({"boxes": BOXES[rows]} if hasattr(model, "bounding") else {})


def words(sequences):
    return [[token for token in row if token not in (PAD, EOS)] for row in sequences.tolist()]


def features(images):
    return torch.randn(images, 5, 16)


def assert_same(first, second):
    assert words(first.sequences) == words(second.sequences)
    assert first.boxes == second.boxes
    torch.testing.assert_close(first.sequences_scores, second.sequences_scores, atol=1e-4, rtol=0)


@pytest.mark.parametrize("auto", [AutoModel, AutoModelForImageTextToText])
def test_save_and_load_give_the_same_logits(model, auto, tmp_path):
    model.encoder.calibrate(features(9))
    pixels = torch.randn(3, 3, 32, 32)
    model.save_pretrained(tmp_path)
    loaded = auto.from_pretrained(tmp_path)
    assert type(loaded) is type(model)
    assert torch.equal(loaded(pixels, **targets(model)).logits, model(pixels, **targets(model)).logits)
    assert torch.equal(loaded(pixels).logits, model(pixels).logits)
    assert not any(weight.requires_grad for weight in loaded.backbone.parameters())


@every_way
def test_batched_equals_single(family, way):
    model, inputs = make_babbler(family), features(7)
    alone = [words(model.generate(image_features=one[None], **way))[0] for one in inputs]
    assert len(set(map(len, alone))) > 1, "the batch must need padding"
    for order in ([0, 1, 2, 3, 4, 5, 6], [6, 2, 4, 0, 1, 5, 3], [5, 1]):
        assert words(model.generate(image_features=inputs[order], **way)) == [alone[index] for index in order]


@every_way
def test_cached_equals_uncached(family, way):
    model, inputs = make_babbler(family), {"image_features": features(7), "return_dict_in_generate": True, **way}
    assert_same(model.generate(**inputs), model.generate(**inputs, use_cache=False))


@every_way
def test_pixels_equal_features(family, way):
    model, pixels = make_babbler(family), torch.randn(4, 3, 32, 32)
    assert_same(
        model.generate(pixel_values=pixels, return_dict_in_generate=True, **way),
        model.generate(image_features=model.get_image_features(pixels), return_dict_in_generate=True, **way),
    )


@pytest.mark.parametrize("family", AUTOREGRESSIVE)
def test_beam_1_equals_greedy(family):
    """`generate(num_beams=1)` is greedy decoding itself, so the beam search is called directly."""
    model, inputs = make_babbler(family), features(5)
    greedy = model.generate(image_features=inputs, return_dict_in_generate=True)
    with torch.no_grad():
        stepper = _Stepper(model, model.encode(image_features=inputs), use_cache=True)
        sequences, scores = beam_search(stepper, 5, SearchOptions(early_stopping=True), 10, inputs.device)
    assert torch.equal(sequences, greedy.sequences)
    torch.testing.assert_close(scores, greedy.sequences_scores)


@every_way
def test_padded_regions_change_nothing(family, way):
    model, inputs, counts = make_babbler(family, regions=True), features(3), torch.tensor([5, 2, 3])
    mask = torch.arange(5) < counts[:, None]
    padded = {"image_features": inputs.masked_fill(~mask[..., None], torch.nan), "image_attention_mask": mask.long()}
    captions, logits = words(model.generate(**padded, **way)), model(**padded, **targets(model)).logits
    for row, count in enumerate(counts):
        alone = {"image_features": inputs[row : row + 1, :count]}
        assert words(model.generate(**alone, **way)) == [captions[row]]
        own = model(**alone, **targets(model, slice(row, row + 1))).logits[0, :3]
        torch.testing.assert_close(logits[row, :3], own, atol=1e-4, rtol=0)


def test_no_position_sees_what_it_may_not(model):
    """Change one word, and see just which positions' logits move."""
    inputs, target = features(3), targets(model)
    before = model(image_features=inputs, **target)
    for place in range(7):
        labels = LABELS.clone()
        labels[0, place] = 15
        after = model(image_features=inputs, **target | {"labels": labels})
        moved = (after.logits != before.logits).any(-1)
        assert not moved[1:].any(), "another row saw it"
        if model.config.model_type in AUTOREGRESSIVE:
            assert moved[0].tolist() == [position > place for position in range(8)]
        else:
            assert not moved.any(), "parallel filling reads no word"
        if before.sa_logits is not None:
            # Boxes of 3, 2 and 2. Shrinking from 3 to 2 drops word 0, and no box follows the last.
            first_reader = {1: 3, 2: 3, 3: 5, 4: 5}.get(place, 7)
            moved = (after.sa_logits != before.sa_logits).any(-1)
            assert moved[0].tolist() == [position >= first_reader for position in range(7)]


def test_sa_sees_no_later_box(boficap):
    inputs = {"image_features": features(1), "labels": LABELS[:1]}
    first, second = (boficap(**inputs, boxes=boxes) for boxes in ("NP:3 VP:2 NP:2", "NP:3 VP:2 CP:1 VP:1"))
    torch.testing.assert_close(first.sa_logits[0, :5], second.sa_logits[0, :5])
    assert not torch.allclose(first.logits[0, 0], second.logits[0, 0]), "NA does see them"


@every_way
def test_the_training_pass_equals_decoding(family, way):
    model, inputs = make_babbler(family), features(6)
    output = model.generate(image_features=inputs, return_dict_in_generate=True, **way)
    boxes = {} if output.boxes is None else {"boxes": output.boxes}
    forced = model(image_features=inputs, labels=output.sequences, **boxes)
    logits, real = forced.sa_logits if way.get("mode") == "sa" else forced.logits, output.sequences != PAD
    scores = logits.log_softmax(-1).gather(2, output.sequences[..., None])[..., 0]
    torch.testing.assert_close((scores * real).sum(1) / real.sum(1), output.sequences_scores, atol=1e-4, rtol=0)
    if "num_beams" not in way:
        is_word = output.sequences > UNK
        assert torch.equal((logits[..., UNK + 1 :].argmax(-1) + UNK + 1)[is_word], output.sequences[is_word])


def test_leaving_out_the_padding_in_training_changes_no_loss(model):
    inputs = {"image_features": features(3), **targets(model)}
    with torch.enable_grad():
        packed = model(**inputs).loss
    with torch.no_grad():
        torch.testing.assert_close(packed, model(**inputs).loss)


def test_captions_of_one_image_share_its_features(model):
    inputs = features(1)
    shared, repeated = (model(image_features=each, **targets(model)) for each in (inputs, inputs.repeat(3, 1, 1)))
    torch.testing.assert_close(shared.losses, repeated.losses)
    torch.testing.assert_close(shared.loss, sum(shared.losses.values()))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_tiny_batch_can_be_overfitted(family):
    model, inputs = make_model(family, dropout=0.0, feature_dropout=0.0).train(), features(3)
    optimizer = torch.optim.Adam([weight for weight in model.parameters() if weight.requires_grad], 5e-3)
    for _ in range(100):
        model(image_features=inputs, **targets(model)).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    for way in WAYS[family]:
        output = model.eval().generate(image_features=inputs, return_dict_in_generate=True, **way)
        assert words(output.sequences) == words(LABELS)
        assert output.boxes in (None, BOXES)


@every_way
@pytest.mark.parametrize("end_bias", [-50, 50])
def test_a_caption_is_bounded_and_made_of_words(family, way, end_bias):
    model = make_model(family)
    model.words.bias.data[: UNK + 1] = torch.tensor([50, 50, end_bias, 50])
    for limit, most in ((None, 10), (3, 3), (256, 10)):
        for caption in words(model.generate(image_features=features(4), max_new_tokens=limit, **way)):
            assert 1 <= len(caption) <= most
            assert not {BOS, UNK} & set(caption)


def test_rollouts_carry_the_probability_with_which_they_were_sampled(model):
    inputs = features(2)
    memory = model.encode(image_features=inputs)
    boxes = {}
    if hasattr(model, "bounding"):
        bounds = model.bounding.generate(memory, 10)
        boxes = {
            "boxes": [
                text for text in map(boxes_text, bounds.types.tolist(), bounds.lengths.tolist()) for _ in range(3)
            ]
        }
    for name, rollout in model.rollouts(memory, 3).items():
        output = model(image_features=inputs, labels=rollout.sequences, **boxes)
        logits = output.sa_logits if name == "sa" else output.logits
        ids = rollout.sequences[:, : logits.shape[1]]
        may_end = model.config.model_type in AUTOREGRESSIVE
        logits[..., [PAD, BOS, UNK]] = logits[:, : 1 if may_end else None, EOS] = -torch.inf  # as in sampling
        chosen = logits.log_softmax(-1).gather(2, ids[..., None])[..., 0]
        expected = chosen.where((ids > UNK) | ((ids == EOS) & may_end), 0).sum(1)
        torch.testing.assert_close(rollout.log_probs, expected, atol=1e-4, rtol=0)
        assert rollout.log_probs.requires_grad


def test_sampling_in_half_precision_gives_every_weight_of_the_decoder_a_gradient(model, monkeypatch):
    """Before torch 2.11, autocast keeps the weights that it cast while sampling, and they carry no gradient."""
    clear, cleared = torch.clear_autocast_cache, []
    monkeypatch.setattr(torch, "clear_autocast_cache", lambda: cleared.append(clear()))
    with torch.autocast("cpu", torch.bfloat16):
        rollouts = model.rollouts(model.encode(image_features=features(2)), 3)
        assert cleared or model.config.model_type == "caption_naic", "NAIC makes no pass without gradients"
    sum(rollout.log_probs.sum() for rollout in rollouts.values()).backward()
    unused = ("backbone.", "bounding.", "length_head.")
    assert not [name for name, w in model.named_parameters() if w.grad is None and not name.startswith(unused)]


def test_the_lstm_learns_in_evaluation_mode_without_cudnn():
    model, enabled = make_babbler("caption_lstm"), []
    model.lstm.register_forward_pre_hook(lambda *_: enabled.append(torch.backends.cudnn.enabled))
    model.rollouts(model.encode(image_features=features(2)), 3)
    model.train()(image_features=features(3), labels=LABELS)
    assert enabled == [False, True]


def test_what_cannot_be_honoured_is_an_error(model):
    inputs = features(1)
    for arguments, message in (
        ({"image_features": inputs, "num_beem": 3}, "cannot honour num_beem"),
        ({"image_features": inputs, "max_new_tokens": 0}, "max_new_tokens must be"),
        ({"image_features": inputs, "temperature": 2.0}, "without do_sample"),
        ({"image_features": inputs, "input_ids": torch.tensor([[4]])}, "no text prompt"),
        ({"image_features": inputs[..., :3]}, r"must have shape \(images, 5, 16\)"),
        ({"image_features": inputs, "image_attention_mask": torch.zeros(1, 5)}, "keep a region"),
        ({}, "either pixel_values or image_features"),
    ):
        with pytest.raises(ValueError, match=message):
            model.generate(**arguments)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_region_model_says_what_it_needs(family):
    with pytest.raises(ValueError, match="trained on region features"):
        make_model(family, regions=True).generate(torch.zeros(1, 3, 32, 32))


@every_way
def test_half_precision_loads_and_runs(family, way, tmp_path):
    make_model(family).save_pretrained(tmp_path)
    model = AutoModel.from_pretrained(tmp_path, dtype=torch.bfloat16, device_map="cpu")
    assert model.words.weight.dtype == torch.bfloat16
    assert all(words(model.generate(torch.randn(2, 3, 32, 32), **way)))


@every_way
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_gives_the_same_captions(family, way):
    model, inputs = make_babbler(family), features(5)
    expected = words(model.generate(image_features=inputs, **way))
    assert words(model.cuda().generate(image_features=inputs, **way)) == expected

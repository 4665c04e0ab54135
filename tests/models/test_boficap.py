"""Boxes, the position-wise copy, the losses and steering."""

import contextlib
import itertools
import random

import pytest
import torch
from helpers import VOCABULARY, make_model
from torch.nn import functional as F

from hf_caption import BoFiCapConfig, InputError
from hf_caption.core.box_syntax import parse_rows
from hf_caption.core.lexicon import boxes_text
from hf_caption.core.tokens import END, PAD, UNK
from hf_caption.models.boficap.boxes import Boxes, Layout, copy_sources

LABELS, BOXES = (
    torch.tensor([[4, 5, 7, 9, 10, 11, 13], [4, 8, 9, -100, -100, -100, -100]]),
    ["NP:3 VP:2 NP:2", "NP:2 VP:1"],
)
modes = pytest.mark.parametrize("mode", ["na", "sa"])


def sources(*texts):
    boxes = Boxes.from_parsed(parse_rows(texts, len(texts), BoFiCapConfig(), 32), "cpu")
    return copy_sources(boxes, Layout.of(boxes)).tolist()


def generate(model, images=1, **arguments):
    torch.manual_seed(1)
    return model.generate(image_features=torch.randn(images, 5, 16), return_dict_in_generate=True, **arguments)


@pytest.mark.parametrize(
    ("previous", "length", "copied"),
    [("ab", 5, "aabbb"), ("abc", 2, "bc"), ("abc", 3, "abc"), ("a", 3, "aaa"), ("abc", 1, "c"), ("abc", 4, "abcc")],
)
def test_position_wise_copy(previous, length, copied):
    found = sources(f"NP:{len(previous)} VP:{length}")[0]
    assert found[: len(previous)] == [-1] * len(previous)
    assert "".join(previous[index] for index in found[len(previous) :]) == copied


def test_the_copy_is_equation_6_for_every_pair_of_lengths():
    pairs = list(itertools.product(range(1, 11), repeat=2))
    for (old, new), row in zip(pairs, sources(*(f"CP:1 NP:{old} VP:{new}" for old, new in pairs)), strict=True):
        times = [new // old if i <= old - new % old else new // old + 1 for i in range(1, old + 1)]
        assert row[1 + old : 1 + old + new] == [1 + i for i, n in enumerate(times) for _ in range(n)]


def test_figure_1_copies_each_box_from_the_one_before():
    # a cute dog | lying on | the floor: "cute dog" feeds the second box, and "lying on" the third.
    assert sources("NP:3 VP:2 NP:2") == [[-1, -1, -1, 1, 2, 3, 4]]


def test_the_losses_are_the_papers(boficap):
    output = boficap(image_features=torch.randn(2, 5, 16), labels=LABELS, boxes=BOXES)
    real = LABELS > 0
    na, sa = output.logits[real], output.sa_logits[real]
    assert list(output.losses) == ["bounding", "na", "sa", "imitation"]
    torch.testing.assert_close(output.losses["na"], F.cross_entropy(na, LABELS[real]))
    torch.testing.assert_close(output.losses["sa"], F.cross_entropy(sa, LABELS[real]))
    divergence = (sa.softmax(-1) * (sa.log_softmax(-1) - na.log_softmax(-1))).sum() / 10
    torch.testing.assert_close(output.losses["imitation"], divergence)


def test_the_bounding_loss_scores_each_box_and_the_end(boficap):
    for head in (boficap.bounding.type_head, boficap.bounding.length_head):
        torch.nn.init.zeros_(head.weight)
        torch.nn.init.zeros_(head.bias)
    loss = boficap(image_features=torch.randn(2, 5, 16), labels=LABELS, boxes=BOXES).losses["bounding"]
    # Five boxes and two ends choose among 4 types, the five boxes among 10 lengths, and there are ten words.
    torch.testing.assert_close(loss, (7 * torch.tensor(4.0).log() + 5 * torch.tensor(10.0).log()) / 10)


def test_imitation_sends_no_gradient_through_its_target(boficap):
    passes = []
    boficap.decoder.register_forward_hook(lambda _, __, states: passes.append(states))
    output = boficap(image_features=torch.randn(2, 5, 16), labels=LABELS, boxes=BOXES)
    to_na, to_sa = torch.autograd.grad(output.losses["imitation"], passes, allow_unused=True)
    assert to_na.abs().sum() > 0
    assert to_sa is None


@pytest.mark.parametrize(
    ("settings", "losses"),
    [({"fill_modes": ["na"]}, {"na"}), ({"fill_modes": ["sa"]}, {"sa"}), ({"imitation": False}, {"na", "sa"})],
)
def test_switches_for_joint_training_and_imitation(settings, losses):
    model = make_model("boficap", **settings)
    assert set(model(image_features=torch.randn(2, 5, 16), labels=LABELS, boxes=BOXES).losses) == {"bounding", *losses}
    assert generate(model).sequences.any()
    for mode in {"na", "sa"} - losses:
        with pytest.raises(ValueError, match=f"not trained for mode '{mode}'"):
            generate(model, mode=mode)


def test_labels_need_matching_boxes(boficap):
    inputs = {"image_features": torch.randn(2, 5, 16), "labels": LABELS}
    with pytest.raises(ValueError, match="needs each caption's boxes"):
        boficap(**inputs)
    with pytest.raises(ValueError, match="must add up"):
        boficap(**inputs, boxes="NP:7")


@modes
def test_each_image_takes_its_own_boxes(boficap, mode):
    boxes = ["NP:3 VP:2 NP:2", "CP:1", "NP:10"]
    output = generate(boficap, 3, mode=mode, boxes=boxes)
    assert output.boxes == boxes
    assert (output.sequences != PAD).sum(1).tolist() == [7, 1, 10]
    assert generate(boficap, boxes=" np:3,  vp:2 ").boxes == ["NP:3 VP:2"]


@modes
def test_pinned_words_stay_and_sway_their_neighbours(boficap, mode):
    bus, cafe = (
        generate(boficap, mode=mode, boxes=f'NP:"{text}" VP:2 NP:3') for text in ("A red bus", "the green café")
    )
    assert [VOCABULARY[index] for index in bus.sequences[0, :3]] == ["a", "red", "bus"]
    assert [VOCABULARY[index] for index in cafe.sequences[0, :3]] == ["the", "green", "café"]
    assert bus.boxes == ["NP:3 VP:2 NP:3"]
    assert bus.sequences_scores != cafe.sequences_scores


def test_pinned_words_may_be_typed_with_curly_quotes_and_punctuation(boficap):
    typed = generate(boficap, boxes="NP:\u201cA red bus,\u201d VP:2")
    assert torch.equal(typed.sequences, generate(boficap, boxes='NP:"a red bus" VP:2').sequences)


@pytest.mark.parametrize("seed", range(5))
def test_any_text_parses_as_its_boxes_or_gets_a_clear_error(seed):
    generator, config = random.Random(seed), make_model("boficap").config
    pieces = [
        "NP:",
        "vp:",
        "CP:",
        "X:",
        "1",
        "2",
        "0",
        " ",
        " ",
        ",",
        '"',
        "\u201d",
        "a red",
        "dog",
        ":",
        "\n",
        "é",
        "-",
    ]
    parsed = 0
    for _ in range(1000):
        boxes = [f"{generator.choice(pieces[:3])}{generator.randint(1, 3)} " for _ in range(generator.randint(1, 3))]
        letters = list("".join(boxes))
        for _ in range(generator.randint(0, 2)):
            letters.insert(generator.randrange(len(letters)), generator.choice(pieces))
        with contextlib.suppress(InputError):
            (row,) = parse_rows("".join(letters), 1, config, 10)
            assert 0 < sum(box.length for box in row) <= 10 and all(box.length for box in row)
            text = boxes_text([box.type for box in row], [box.length for box in row])
            assert [box[:2] for box in parse_rows(text, 1, config, 10)[0]] == [box[:2] for box in row]
            parsed += 1
    assert 300 < parsed < 1000


def test_sa_by_copying_decodes_as_it_is_trained(boficap):
    boxes, features = "NP:3 VP:1 CP:2 NP:4", torch.randn(3, 5, boficap.config.feature_size)
    words = boficap.generate(image_features=features, mode="sa", boxes=boxes)
    trained = boficap(image_features=features, labels=words, boxes=boxes).sa_logits
    assert (trained[..., UNK + 1 :].argmax(-1) + UNK + 1).tolist() == words.tolist()


def test_sa_by_revealing_reads_every_earlier_word_and_every_later_box():
    model = make_model("boficap", sa_inputs="reveal")
    whole = generate(model, mode="sa", boxes="NP:3 VP:1 NP:2").sequences[0].tolist()
    first, second = (" ".join(VOCABULARY[index] for index in part) for part in (whole[:3], whole[3:4]))
    assert generate(model, mode="na", boxes="NP:3 VP:1 NP:2").sequences[0, :3].tolist() == whole[:3]
    assert generate(model, mode="na", boxes=f'NP:"{first}" VP:"{second}" NP:2').sequences[0].tolist() == whole


@pytest.mark.parametrize("max_boxes", [2, 16])
@pytest.mark.parametrize("length", [1, 4, 10])
def test_a_wanted_length_is_exact(length, max_boxes):
    output = generate(make_model("boficap", max_boxes=max_boxes), 6, length=length)
    assert (output.sequences != PAD).sum(1).tolist() == [length] * 6


@modes
def test_several_captions_are_distinct_and_the_first_is_the_usual_one(boficap, mode):
    output = generate(boficap, 2, mode=mode, num_return_sequences=4)
    assert [len(group.unique(dim=0)) for group in output.sequences.split(4)] == [4, 4]
    assert output.boxes[::4] == generate(boficap, 2, mode=mode).boxes
    with pytest.raises(ValueError, match="lower num_return_sequences"):
        generate(boficap, length=1, num_return_sequences=5)


@pytest.mark.parametrize(("bias", "boxes"), [(100, 1), (-100, 3)])
def test_bounding_gives_one_box_at_least_and_stops_at_its_cap(bias, boxes):
    model = make_model("boficap", max_boxes=3)
    model.bounding.type_head.bias.data[END] = bias
    model.bounding.length_head.bias.data[::10] = 100  # one word a box
    assert len(generate(model).boxes[0].split()) == boxes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"boxes": ""}, "at least one box"),
        ({"boxes": 3}, "must be text"),
        ({"boxes": "NP3"}, "Cannot read boxes at 'NP3'"),
        ({"boxes": "NP:2 VP:-1"}, "Cannot read boxes at 'VP:-1'"),
        ({"boxes": "NP:2.5"}, "Cannot read boxes"),
        ({"boxes": 'NP:"a red'}, "Cannot read boxes"),
        ({"boxes": "XP:2"}, "Unknown box type 'XP'"),
        ({"boxes": "END:2"}, "Unknown box type"),
        ({"boxes": "NP:0"}, "NP:0 is empty"),
        ({"boxes": 'NP:""'}, "is empty"),
        ({"boxes": "NP:6 VP:5"}, "11 words, and at most 10"),
        ({"boxes": "NP:999999999"}, "at most 10"),
        ({"boxes": "NP:4", "max_new_tokens": 3}, "at most 3"),
        ({"boxes": "NP:1 " * 17}, "17 boxes are too many"),
        ({"boxes": ["NP:1", "NP:2"]}, "list of 1"),
        ({"boxes": 'NP:"a zebra"'}, "'zebra' is not in this model's vocabulary"),
        ({"boxes": 'NP:"<unk>"'}, "not in this model's vocabulary"),
        ({"boxes": "NP:2", "length": 2}, "cannot go with length"),
        ({"length": 11}, "at most 10 words"),
        ({"num_return_sequences": 1_000_000}, "the limit is 1,000"),
        ({"keywords": 3}, "closed vocabulary"),
        ({"mode": "fast"}, "Unknown mode 'fast'"),
        ({"num_beams": 3}, "cannot honour num_beams"),
    ],
)
def test_bad_arguments_get_a_clear_error(boficap, arguments, message):
    with pytest.raises(ValueError, match=message):
        generate(boficap, **arguments)

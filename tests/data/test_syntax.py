"""Trees, and their boxes at each level."""

import random
import sys

import pytest
import torch
from helpers import needs, needs_hub

from hf_caption.data.trees import parse_captions
from hf_caption.syntax.chunks import Chunker
from hf_caption.syntax.dependencies import Word, dependency_tree
from hf_caption.syntax.parsers import MissingParserError, load_parser
from hf_caption.syntax.trees import boxes_text, cut_boxes, read_trees

FIGURE_1 = "(S (NP (DT a) (JJ cute) (NN dog)) (VP (VBG lying) (PP (IN on) (NP (DT the) (NN floor)))))"
FIGURE_2 = """(S (NP (NP (DT a) (NN woman)) (CC and) (NP (DT a) (NN man)))
  (VP (VBG walking) (PP (IN on) (NP (NP (DT a) (NN road)) (PP (IN with) (NP (JJ many) (NNS trees)))))))"""
WORKED = [
    (FIGURE_1, -1, "NP:3 VP:2 NP:2"),
    (FIGURE_1, 1, "NP:3 VP:4"),
    (FIGURE_2, 1, "NP:5 VP:7"),
    (FIGURE_2, 2, "NP:2 CP:1 NP:2 VP:2 NP:5"),
    (FIGURE_2, -1, "NP:2 CP:1 NP:2 VP:2 NP:2 CP:1 NP:2"),
]


def tree_and_words(text):
    (tree,) = read_trees(text)
    return tree, [leaf.word for leaf in tree.leaves()]


@pytest.mark.parametrize(
    ("text", "level", "boxes"),
    [
        *WORKED,
        ("(S (NP (NNS men)) (VP (VB give) (NP (NNS dogs)) (NP (NNS bones))))", -1, "NP:1 VP:1 NP:1 NP:1"),
        ("( (S (NP-SBJ (NNS dogs)) (VP (VB run) (RB fast))))", 2, "NP:1 VP:2"),
        ("(X (RB very) (JJ blue))", -1, "CP:2"),
        ("(S (NP a dog) (VP runs))", -1, "NP:2 VP:1"),
    ],
)
def test_boxes(text, level, boxes):
    tree, words = tree_and_words(text)
    assert boxes_text(cut_boxes(tree, level, words)) == boxes


def test_a_cut_caption_trims_its_last_box():
    tree, words = tree_and_words(FIGURE_1)
    assert boxes_text(cut_boxes(tree, -1, words[:4])) == "NP:3 VP:1"


def test_any_dependency_parse_gives_boxes_that_cover_its_words():
    chance = random.Random(0)
    for _ in range(300):
        order = chance.sample(range(size := chance.randint(1, 12)), size)
        heads = {node: chance.choice(order[: rank + 1]) for rank, node in enumerate(order)}  # crossing arcs, many roots
        kinds, relations = ["NOUN", "VERB", "ADP", "DET"], ["nsubj", "amod", "pobj", "aux", "acl", "conj"]
        words = [Word(f"w{i}", "T", chance.choice(kinds), chance.choice(relations), heads[i]) for i in range(size)]
        tree, texts = dependency_tree(words), [word.text for word in words]
        assert tree_and_words(str(tree)) == (tree, texts)
        for level in (1, 2, -1):
            assert sum(length for _, length in cut_boxes(tree, level, texts)) == size


def test_spacy_gives_the_papers_boxes():
    needs("en_core_web_sm")
    parser = load_parser("spacy")
    for text, level, boxes in WORKED:
        _, words = tree_and_words(text)
        assert boxes_text(cut_boxes(next(parser.parse([words])), level, words)) == boxes


def test_the_rough_rule_finds_simple_phrases():
    _, words = tree_and_words(FIGURE_2)
    assert boxes_text(cut_boxes(next(Chunker().parse([words])), -1, words)) == WORKED[-1][2]


def test_a_file_of_trees_may_split_and_spell_words_its_own_way(tmp_path):
    path = tmp_path / "trees.mrg"
    path.write_text("(S (NP (DT A) (NN man) (POS 's) (NN T) (HYPH -) (NN shirt)) (, ,) (VP (VBZ dries)) (. .))")
    parser, words = load_parser(str(path)), ["a", "man's", "t-shirt", "dries"]
    assert boxes_text(cut_boxes(next(parser.parse([words])), -1, words)) == "NP:3 VP:1"
    with pytest.raises(ValueError, match="no tree for the caption 'a cat'"):
        next(parser.parse([["a", "cat"]]))
    path.write_text("(S (NP (DT a)")
    with pytest.raises(ValueError, match="never closed"):
        load_parser(str(path))


def test_trees_are_stored_and_not_parsed_twice():
    asked = []

    class Counting(Chunker):
        identity = "counting"

        def parse(self, captions):
            asked.extend(captions)
            return super().parse(captions)

    first = dict(parse_captions(Counting(), [("a", "dog"), ("a", "dog")]))
    second = dict(parse_captions(Counting(), [("a", "cat"), ("a", "dog")]))
    assert asked == [("a", "dog"), ("a", "cat")]
    assert second[("a", "dog")] == first[("a", "dog")]


def test_a_missing_parser_gives_its_install_command(monkeypatch, caplog):
    with pytest.raises(MissingParserError, match="python -m spacy download de_no_such_model"):
        load_parser("auto", "de_no_such_model")
    monkeypatch.setitem(sys.modules, "benepar", None)
    with pytest.raises(MissingParserError, match="pip install benepar"):
        load_parser("benepar")
    monkeypatch.setitem(sys.modules, "spacy", None)
    with pytest.raises(MissingParserError, match="pip install spacy"):
        load_parser("spacy")
    assert isinstance(load_parser("auto"), Chunker)
    assert "python -m spacy download en_core_web_sm" in caplog.text


def test_benepar_loads_and_parses(tmp_path):
    """With T5's real tokenizer and an untrained parser, in the layout of benepar's own models."""
    needs("benepar")
    needs_hub()
    from benepar.nkutil import HParams
    from benepar.parse_chart import ChartParser
    from transformers import AutoTokenizer, T5Config

    with pytest.raises(MissingParserError, match="benepar.download"):
        load_parser("benepar", "benepar_no_such_model")
    settings = {"use_chars_lstm": False, "use_pretrained": True, "use_encoder": False, "d_model": 16}
    settings |= {"d_label_hidden": 8, "predict_tags": True, "d_tag_hidden": 8, "tag_loss_scale": 1.0}
    vocabularies = {
        "tag_vocab": {"UNK": 0, "NN": 1, "VB": 2},
        "label_vocab": {"": 0, "NP": 1, "VP": 2, "S": 3},
        "char_vocab": None,
    }
    config = T5Config(d_model=16, d_ff=16, d_kv=8, num_heads=2, num_layers=1)
    config.benepar = vocabularies | {"hparams": settings}
    config.save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained("google-t5/t5-small").save_pretrained(tmp_path)
    parser = ChartParser(
        **vocabularies, hparams=HParams(**settings, force_root_constituent=True), pretrained_model_path=str(tmp_path)
    )
    torch.save(parser.state_dict(), tmp_path / "benepar_model.bin")

    captions = [tree_and_words(FIGURE_1)[1], ["dogs"], tree_and_words(FIGURE_2)[1]]
    for words, tree in zip(captions, load_parser("benepar", str(tmp_path)).parse(captions), strict=True):
        assert [leaf.word for leaf in tree.leaves()] == [*words, "."]
        assert sum(length for _, length in cut_boxes(tree, -1, words)) == len(words)

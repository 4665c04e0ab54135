"""Tokens and scores, against coco-caption's."""

import json
import os
import random
import shutil

import pytest
from helpers import cli, needs, unavailable

from hf_caption.data import load_captions
from hf_caption.evaluation import score
from hf_caption.metrics import EVALUATE_MODULE
from hf_caption.metrics.fluency import dangles, repeats, slips
from hf_caption.metrics.scores import Statistics
from hf_caption.metrics.tokenizer import tokenize
from hf_caption.metrics.truth import ObjectWords, coco_objects, holds, invented_objects

PUBLISHED = {"bleu_1": 57.9400, "bleu_2": 40.4391, "bleu_3": 27.8536, "bleu_4": 19.0829}
PUBLISHED |= {"rouge_l": 39.6253, "cider": 59.9791}
REFERENCES = {1: ["a dog runs on the grass", "the dog is running"], 2: ["a red bus on a road"], 42: ["two cats sleep"]}
PREDICTIONS = {1: "a dog runs", 2: "a red bus on the road", 42: "two cats sleep"}


def needs_java():
    needs("pycocoevalcap")
    if shutil.which("java") is None:
        unavailable("needs Java")


def random_corpus(images):
    chance = random.Random(0)

    def caption():
        return " ".join(chance.choices(["a", "dog", "cat", "runs", "on", "grass", "red"], k=chance.randint(1, 12)))

    return [caption() for _ in range(images)], [[caption() for _ in range(chance.randint(1, 7))] for _ in range(images)]


@pytest.fixture
def references(tmp_path):
    notes = [{"image_id": key, "caption": text} for key, texts in REFERENCES.items() for text in texts]
    images = [{"id": key, "file_name": f"photo{key}.jpg"} for key in REFERENCES]
    (tmp_path / "references.json").write_text(json.dumps({"images": images, "annotations": notes}))
    return tmp_path / "references.json"


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("A man's T-shirt can't be 3.5.", "a man 's t-shirt ca n't be 3.5"),
        ('He said, "it’s (really) [big]"...', "he said it 's -lrb- really -rrb- -lsb- big -rsb-"),
        ("The dogs' bowls cost $5, or 50% -- cannot say!", "the dogs bowls cost $ 5 or 50 % can not say"),
        ("U.S. café at 10:30 o'clock; black/white A&W", "u.s. café at 10:30 o'clock black/white a&w"),
    ],
)
def test_tokens(text, tokens):
    assert tokenize(text) == tokens.split()


SCRIPTS = [
    "एक कुत्ता घास पर दौड़ रहा है।",
    "একটি কুকুর ঘাসে দৌড়াচ্ছে",
    "ஒரு நாய் ஓடுகிறது. ಒಂದು ನಾಯಿ",
    "สุนัขวิ่งบนหญ้า ๒ ตัว",
    "كَلْبٌ يجري، ٣٫٥ متر؟",
    "כֶּלֶב רץ על־הדשא",
    "一只狗，在草地上跑。「犬」がコーヒー・カップ！",
    "잔디 위를 달리는 개… 😀 ❤️",
    "Чёрно-белый пёс «Шарик» — № 5",
    "Ένας σκύλος; می\u200cدود",
    "cafe\u0301 co\xadop 5 m² ½ 20°C ₹5 €5",
]


def test_other_scripts_get_the_java_tokenizers_tokens():
    needs_java()
    from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

    theirs = PTBTokenizer().tokenize({0: [{"caption": text} for text in SCRIPTS]})[0]
    assert [tokenize(text) for text in SCRIPTS] == [tokens.split() for tokens in theirs]


def test_tokens_equal_the_java_tokenizers(real_data):
    needs_java()
    from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

    names = [("flickr8k-kaggle", real_data / "flickr8k"), ("coco-4k", None), ("flickr30k-sample", None)]
    splits = [split for name, images in names for split in load_captions(real_data / name, images=images).values()]
    texts = [text for split in splits for group in split["captions"][:] for text in group]
    texts += [
        note["caption"] for note in json.loads((real_data / "scoring/references.json").read_text())["annotations"]
    ]
    texts += [row["caption"] for row in json.loads((real_data / "scoring/predictions.json").read_text())]
    theirs = PTBTokenizer().tokenize({0: [{"caption": text} for text in texts]})[0]
    assert len(texts) > 65_000
    assert [text for text, tokens in zip(texts, theirs, strict=True) if tokenize(text) != tokens.split()] == []


def test_the_published_scores(real_data, capsys):
    needs_java()
    files = (
        "--predictions",
        real_data / "scoring/predictions.json",
        "--references",
        real_data / "scoring/references.json",
    )
    status, out, _ = cli(capsys, "score", *files, "--json")
    scores = json.loads(out)
    assert status == 0
    assert {name: scores[name] for name in PUBLISHED} == pytest.approx(PUBLISHED, abs=1e-3)
    assert scores["meteor"] == pytest.approx(19.5255, abs=1e-3)
    assert scores["spice"] is None


def test_scores_equal_pycocoevalcaps_on_random_captions():
    needs("pycocoevalcap")
    from pycocoevalcap.bleu.bleu import Bleu
    from pycocoevalcap.cider.cider import Cider
    from pycocoevalcap.rouge.rouge import Rouge

    predictions, references = random_corpus(200)
    pair = dict(enumerate(references)), {index: [text] for index, text in enumerate(predictions)}
    theirs = [*Bleu(4).compute_score(*pair)[0], Rouge().compute_score(*pair)[0], Cider().compute_score(*pair)[0]]
    ours = Statistics.of(predictions, references).scores()
    assert [ours[name] for name in PUBLISHED] == pytest.approx([100 * value for value in theirs])


def test_scores_worked_by_hand():
    scores = Statistics.of(["a b c d", "e f g h"], [["a b c d"], ["e f x y"]]).scores()
    assert scores["bleu_1"] == pytest.approx(75)
    assert scores["bleu_2"] == pytest.approx(100 * (6 / 8 * 4 / 6) ** 0.5)
    assert scores["rouge_l"] == pytest.approx(75)
    assert scores["cider"] == pytest.approx((1000 + 1000 * (2 / 4 + 1 / 3) / 4) / 2)
    assert Statistics.of(["", "."], [["a"], ["b"]]).scores()["cider"] == 0


def test_faults():
    assert [repeats(text.split()) for text in ("a dog dog", "in a car in a car", "a man and a man")] == [
        True,
        True,
        False,
    ]
    assert [dangles(text.split()) for text in ("a dog on a", "a dog and", "a dog outside", "")] == [
        True,
        True,
        False,
        False,
    ]
    scores = Statistics.of(["a a", "a dog", "a dog", "dog on"], [["x"]] * 4).scores()
    assert [scores[name] for name in ("repeat_rate", "dangling_rate", "unique_rate")] == [25, 50, 75]


@pytest.mark.parametrize("batch_size", [1, 7, 20])
def test_the_evaluate_module_gives_one_score_however_it_is_fed(batch_size, tmp_path):
    needs("evaluate")
    import evaluate

    predictions, references = random_corpus(22)
    metric = evaluate.load(EVALUATE_MODULE, cache_dir=str(tmp_path))
    for start in range(0, 22, batch_size):
        metric.add_batch(predictions=predictions[start:][:batch_size], references=references[start:][:batch_size])
    assert metric.compute() == Statistics.of(predictions, references).scores() | {"meteor": None, "spice": None}


def test_ids_match_as_numbers_text_or_file_names(references):
    expected = score(PREDICTIONS, references, meteor=False)
    for rename in (str, "photos/photo{}.jpg".format):
        assert score({rename(key): text for key, text in PREDICTIONS.items()}, references, meteor=False) == expected


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ([1, 2, 42, "42"], "Duplicate predictions for the images 42"),
        ([1, 2, 42, "photo2.jpg"], "Duplicate predictions for the images 2"),
        ([1, 2], "Missing predictions for the images 42"),
        ([1, 2, 42, 7], "Unknown images in the predictions: 7"),
    ],
)
def test_wrong_ids_are_named(ids, message, references, tmp_path):
    (tmp_path / "p.json").write_text(json.dumps([{"image_id": key, "caption": "a dog"} for key in ids]))
    with pytest.raises(ValueError, match=message):
        score(tmp_path / "p.json", references)


def test_namesakes_are_matched_by_their_folders_or_refused(tmp_path):
    for name in ("cats", "dogs"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "metadata.csv").write_text(f"file_name,text\n1.jpg,two {name} sleep\n")
    (tmp_path / "all.tsv").write_text("cats/1.jpg\ttwo cats sleep\ndogs/1.jpg\ttwo dogs sleep\nowls/2.jpg\tan owl\n")
    predictions = {"/moved/dogs/1.jpg": "two dogs sleep", "D:\\cats\\1.JPG": "two cats sleep"}
    for references in (tmp_path, tmp_path / "all.tsv"):
        assert score(predictions, references, subset=True, meteor=False)["rouge_l"] == pytest.approx(100)
        with pytest.raises(ValueError, match="1.jpg fits several reference images"):
            score({"1.jpg": "two cats"}, references, subset=True)
    with pytest.raises(ValueError, match="only a file name .*bats/2.jpg and owls/2.jpg.*no folder"):
        score({"bats/2.jpg": "a bat"}, tmp_path / "all.tsv", subset=True, meteor=False)
    for name, content in (("owls/2.jpg", "owl"), ("copies/2.jpg", "owl"), ("others/owls/2.jpg", "bat")):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(content)
    for key in ("2.jpg", tmp_path / "owls/2.jpg", tmp_path / "copies/2.jpg"):
        assert score({key: "an owl"}, tmp_path / "all.tsv", subset=True, meteor=False)["rouge_l"] == pytest.approx(100)
    with pytest.raises(ValueError, match="only a file name"):
        score({tmp_path / "others/owls/2.jpg": "a bat"}, tmp_path / "all.tsv", subset=True)


def test_an_id_in_two_splits_needs_the_split(tmp_path):
    (tmp_path / "x.csv").write_text("image_id,image,caption,split\n1,a.jpg,a dog,train\n1,b.jpg,a cat,test\n")
    with pytest.raises(ValueError, match="a.jpg and .*b.jpg: pass --split"):
        score({1: "a cat"}, tmp_path / "x.csv")
    assert score({1.0: "a cat"}, tmp_path / "x.csv", split="test", meteor=False)["rouge_l"] == pytest.approx(100)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.jsonl", '{"image": "photo1.jpg", "error": "cut"}\n{"image": "photo42.jpg", "caption": "two cats sleep"}'),
        ("p.csv", "image,caption,error\r\nphoto1.jpg,,cut\r\nphoto42.jpg,two cats sleep,\r\n"),
    ],
)
def test_error_rows_are_missing_predictions(name, content, references, tmp_path, caplog):
    (tmp_path / name).write_text(content)
    scores = score(tmp_path / name, references, subset=True, meteor=False)
    assert (scores["images"], scores["rouge_l"]) == (1, pytest.approx(100))
    assert "1 error rows skipped" in caplog.text
    with pytest.raises(ValueError, match="Missing predictions .*--subset"):
        score(tmp_path / name, references)


def test_what_java_prints_stays_out_of_the_json(references, tmp_path, monkeypatch, capfd):
    needs_java()
    from pycocoevalcap.spice import spice

    class Noisy:
        def compute_score(self, *_):
            os.write(1, b"Threads( StanfordCoreNLP )\n")
            return 0.25, []

    monkeypatch.setattr(spice, "Spice", Noisy)
    (tmp_path / "p.json").write_text(json.dumps([{"image_id": key, "caption": "a dog"} for key in REFERENCES]))
    files = "--predictions", tmp_path / "p.json", "--references", references
    _, out, err = cli(capfd, "score", *files, "--spice", "--no-meteor", "--json")
    assert json.loads(out)["spice"] == 25 and "StanfordCoreNLP" in err


@pytest.mark.parametrize(
    ("caption", "name", "held"),
    [
        ("Two Ostriches.", "ostrich", True),
        ("a running shoe", "running shoes", True),
        ("the wolves' den", "wolf", True),
        ("a puppy's six shooter", "six-shooter", True),
        ("three mice", "mouse", True),
        ("a scar on a carpet", "car", False),
        ("she cares", "car", False),
        ("a black and white stork", "black stork", False),
    ],
)
def test_a_name_is_held_as_whole_words_singular_or_plural(caption, name, held):
    assert holds(caption, ["", name]) is held


def test_invented_objects(references, tmp_path):
    assert len(set(coco_objects().objects.values())) == 80
    assert invented_objects("Women with hot dogs and a puppy", ["a man", "a hotdog"]) == {"dog"}
    assert invented_objects("a lorry", ["a dog"], ObjectWords("van, lorry\n\ndog")) == {"van"}
    predictions = PREDICTIONS | {1: "a dog and a cat on the road"}
    assert score(predictions, references, meteor=False)["invented"] == pytest.approx(100 / 3)
    (tmp_path / "objects.txt").write_text("dog, cat\n")
    assert score(predictions, references, meteor=False, objects=tmp_path / "objects.txt")["invented"] == 0


def test_our_words_for_objects_agree_with_chairs(real_data):
    files = real_data / "scoring/predictions.json", real_data / "scoring/references.json"
    chair = score(*files, meteor=False, objects=real_data / "scoring/chair-synonyms.txt")
    assert score(*files, meteor=False)["invented"] == pytest.approx(chair["invented"], abs=0.5)


def test_one_image_has_no_cider(references, caplog):
    scores = score({42: "two cats sleep"}, references, subset=True, meteor=False, intervals=True)
    assert scores["cider"] is None and scores["rouge_l"] == pytest.approx(100)
    assert "needs a corpus" in caplog.text


@pytest.mark.parametrize("java", [None, "#!/bin/sh\nexit 1\n"], ids=["no java", "java fails"])
def test_the_other_scores_come_without_java(java, references, tmp_path, monkeypatch):
    if java:
        (tmp_path / "java").write_text(java)
        (tmp_path / "java").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    scores = score(PREDICTIONS, references, spice=java is None)
    assert scores["meteor"] is None and scores["spice"] is None and scores["cider"] > 100


def test_intervals_and_a_paired_comparison(references):
    predictions, truths = random_corpus(300)
    worse = Statistics.of(predictions, truths)
    better = Statistics.of([group[0] for group in truths[:15]] + predictions[15:], truths)
    paired = better.against(worse)["cider"]
    assert 0 < paired["interval"][0] < paired["difference"] < paired["interval"][1]
    assert better.resampled()["cider"].std() == pytest.approx(better.cider.std() / 300**0.5, rel=0.1)
    same = score(PREDICTIONS, references, compare=PREDICTIONS, intervals=True, meteor=False)
    assert same["comparison"]["bleu_4"] == {"difference": 0, "interval": [0, 0]}
    assert same["intervals"]["cider"][0] < same["cider"] < same["intervals"]["cider"][1]


@pytest.mark.parametrize(
    ("text", "count"),
    [("a umbrella in a water", 2), ("an dog on a dog", 2), ("a unicycle by a water fountain for an hour", 0)],
)
def test_slips(text, count):
    assert slips(text.split()) == count

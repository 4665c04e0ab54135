"""`search` and its index."""

import json
import os
import re
import shutil
import sqlite3
import tarfile
from contextlib import closing

import numpy as np
import pytest
from helpers import cli, make_open_model, make_processor, make_text_backbone, noise

from hf_caption import Captioner, InputError
from hf_caption.inference.index import IndexFiller
from hf_caption.inference.text_tower import TextTower
from hf_caption.inference.torch_model import TorchModel
from hf_caption.library import Searcher, search


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("open")
    model = make_open_model(backbone_name=str(make_text_backbone(tmp_path_factory.mktemp("towers"))))
    model.save_pretrained(folder)
    make_processor(model).save_pretrained(folder)
    return folder


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_CAPTION_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "photos" / "trip").mkdir(parents=True)
    for seed in range(5):
        noise(seed).save((folder if seed > 2 else folder.parent) / f"{seed}.png")
    return [f"photos/{'trip/' * (seed > 2)}{seed}.png" for seed in range(5)]


@pytest.fixture
def embedded(monkeypatch):
    """The size of each batch that is embedded, and not captioned."""
    sizes, embed = [], TorchModel.embed
    monkeypatch.setattr(TorchModel, "embed", lambda self, images: sizes.append(len(images)) or embed(self, images))
    return sizes


@pytest.fixture
def blind(monkeypatch):
    """A text tower for which no photo fits any text."""
    monkeypatch.setattr(TextTower, "embed", lambda self, text: np.zeros((1, 16), np.float32))


def found(model, query="a dog", paths="photos", nearest=True, **options):
    return [row["image"] for row in search(query, paths, model=model, nearest=nearest, **options)]


def index_file():
    [path] = (path for path in os.scandir("cache/index") if path.name.endswith(".sqlite"))
    return path.path


def stored():
    with closing(sqlite3.connect(index_file())) as database:
        return sorted(os.path.relpath(os.fsdecode(each)) for (each,) in database.execute("SELECT address FROM images"))


def caption_into_index(model, texts):
    captioner = Captioner(model)
    with closing(IndexFiller(captioner.folder)) as index:
        for rows in captioner.batches(texts, on_embedding=index.note):
            index.save([row | {"text": text} if (text := texts[row["image"]]) else row for row in rows])


def test_the_command_ranks_by_cosine_and_writes_nothing_among_the_photos(capsys, model, photos):
    captioner = Captioner(model)
    scores = 100 * captioner.embed(photos) @ captioner.embed_text("a red bus")[0]
    best = np.argsort(-scores)[:3]
    status, output, _ = cli(capsys, "search", "a red bus", "--top", 3, "photos", "--nearest", "--model", model)
    rows = [{"image": photos[place], "score": pytest.approx(scores[place], abs=0.05)} for place in best]
    assert (status, list(map(json.loads, output.splitlines()))) == (0, rows)
    assert sum(len(names) for _, _, names in os.walk("photos")) == 5


def test_like_finds_a_copys_original_and_nothing_for_an_unlike_photo(capsys, model, photos, monkeypatch):
    shutil.copy(photos[3], "copy.png")
    _, output, _ = cli(capsys, "search", "--like", "copy.png", "photos", "--top", 1, "--model", model)
    assert json.loads(output) == {"image": photos[3], "score": pytest.approx(100, abs=0.1)}
    opposite = -Captioner(model).embed(photos).mean(0, keepdims=True)
    monkeypatch.setattr(Captioner, "embed", lambda self, images: opposite)
    assert search(paths="photos", like="copy.png", model=model) == []


def test_a_photo_fits_only_if_the_sentence_is_nearer_than_no_sentence(capsys, model, photos, monkeypatch):
    vectors = Captioner(model).embed(photos)
    towards = np.linalg.pinv(vectors).T  # each has a cosine of 1 with its photo, and of 0 with the others
    texts = {"": 0.5 * towards[0], "dog": 0.5 * towards[0] + 0.1 * towards[2], "asdf": 0.51 * towards[0]}
    monkeypatch.setattr(TextTower, "embed", lambda self, text: texts[text][None])
    assert found(model, "dog", nearest=False) == [photos[2]]
    status, output, errors = cli(capsys, "search", "asdf", "photos", "--model", model)
    assert (status, output) == (0, "")
    assert "No photo fits" in errors


def test_later_runs_embed_what_is_new_or_changed_and_forget_what_is_gone(model, photos, embedded, monkeypatch):
    first = found(model)
    assert (found(model), embedded) == (first, [5])
    noise(7).save("photos/new é\n.png")
    before = os.stat(photos[0])
    noise(8).save(photos[0])
    os.utime(photos[0], ns=(before.st_atime_ns, before.st_mtime_ns))
    shutil.rmtree("photos/trip")
    assert sorted(found(model)) == stored() == [*photos[:3], "photos/new é\n.png"]
    monkeypatch.chdir("photos")
    assert len(found(model, paths=".")) == 4
    assert embedded == [5, 2]


def test_only_the_named_photos_are_searched_and_the_others_stay_indexed(model, photos):
    found(model)
    assert sorted(found(model, paths="photos/trip")) == photos[3:]
    assert sorted(found(model, paths=["photos/[01].png"])) == photos[:2]
    assert stored() == photos


def test_a_searcher_looks_at_the_files_again_only_when_asked(model):
    searcher = Searcher("photos", model=model)
    before = searcher.search("a dog", nearest=True)
    noise(9).save("photos/9.png")
    assert searcher.search("a dog", nearest=True) == before
    searcher.update()
    assert len(searcher.search("a dog", nearest=True)) == 6


def test_an_interrupted_run_loses_only_its_last_batch(model, photos, monkeypatch):
    seen, embed = [], TorchModel.embed

    def dying(self, images):
        seen.append(stored())  # what another process would find, were this one killed now
        if len(seen) == 3:
            raise KeyboardInterrupt
        return embed(self, images)

    monkeypatch.setattr(TorchModel, "embed", dying)
    with pytest.raises(KeyboardInterrupt):
        found(model, batch_size=2)
    assert seen == [[], photos[:2], photos[:4]]


def test_models_with_other_weights_share_no_index(model, model_folder, photos, embedded):
    for each in (model, model_folder, model):
        search(paths="photos", like=photos[0], model=each)
    assert embedded == [1, 5, 1, 5, 1]


def test_an_unreadable_image_is_reported_and_tried_again(model, photos, caplog):
    with open("photos/bad.jpg", "w") as file:
        file.write("not a picture")
    assert sorted(found(model)) == stored() == photos
    assert "Left out 1 files" in caplog.text and "bad.jpg" in caplog.text
    with pytest.raises(InputError, match="bad.jpg"):
        found(model, paths="photos/bad.jpg")


def test_images_in_a_shard_are_indexed_once(model, photos, embedded):
    os.mkdir("shards")
    with tarfile.open("shards/0.tar", "w") as shard:
        shard.add(photos[0], "a/0.png")
    assert found(model, paths="shards/0.tar") == found(model, paths="shards/0.tar") == ["shards/0.tar/a/0.png"]
    assert embedded == [1]


def test_a_damaged_index_is_made_again(model, photos, caplog):
    first = found(model)
    os.truncate(index_file(), 20_000)
    assert (found(model), stored()) == (first, photos)
    assert "damaged" in caplog.text


def test_an_index_that_cannot_be_written_fails_neither_captioning_nor_search(model, photos, caplog):
    os.mkdir("cache")
    open("cache/index", "w").close()
    caption_into_index(model, dict.fromkeys(photos))
    assert caplog.text.count("not kept up to date") == 1
    assert sorted(found(model)) == photos


def test_captioning_fills_an_index_that_only_its_owner_reads(model, photos, embedded):
    caption_into_index(model, dict.fromkeys(photos))
    assert (sorted(found(model)), embedded) == (photos, [])
    assert os.name == "nt" or os.stat(index_file()).st_mode & 0o077 == 0


def test_writing_in_a_picture_is_found_by_its_words(model, photos, blind):
    texts = ["Invoice No. 48213\nCafé Müller", "Education: category 482135", "東京の請求書", "BoardingPass"]
    caption_into_index(model, dict(zip(photos, texts, strict=False)))
    searcher = Searcher("photos", model=model)
    expected = {"MULLER cafe": [0], "48213": [0], "請求書": [2], "boarding": [3], "cat": [], "invoice 7": [], "?": []}
    for query, places in expected.items():
        assert [row["image"] for row in searcher.search(query)] == [photos[place] for place in places], query


def test_writing_is_kept_while_the_picture_is_the_same(model, photos, blind):
    caption_into_index(model, {photos[0]: "invoice"})
    caption_into_index(model, {photos[0]: None})
    with open(photos[0], "ab") as file:
        file.write(b"metadata")
    assert found(model, "invoice", photos[0], nearest=False) == [photos[0]]
    noise(11).save(photos[0])
    assert found(model, "invoice", photos[0], nearest=False) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["photos"], "Name the folder"),
        (["a", "dog", "photos"], "Cannot find dog.*quotes"),
        ([" ", "photos"], "sentence is empty"),
        (["dog", "photos", "--top", 0], "top must be"),
        (["--like", "gone.jpg", "photos"], "gone.jpg"),
    ],
)
def test_a_mistake_is_one_line_and_comes_before_indexing(capsys, model, embedded, arguments, message):
    status, output, errors = cli(capsys, "search", *arguments, "--model", model)
    assert (status, output, errors.count("\n"), embedded) == (1, "", 1, [])
    assert re.search(message, errors)

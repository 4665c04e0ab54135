"""Caption files as people bring them."""

import csv
import gzip
import io
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import cli, noise

from hf_caption import InputError
from hf_caption.data import describe_data, load_captions
from hf_caption.data.formats.records import Choices, captions_in
from hf_caption.data.labels import read_labelled
from hf_caption.data.loading import read_captions
from hf_caption.data.texts import read_texts
from hf_caption.data.vocabulary import build_vocabulary, make_tokenizer
from hf_caption.models.integration.processing import split_words

CAPTIONS = {"a.jpg": ['A dog, a "good" one', "Un café"], "b b.jpg": ["A cat; asleep"], "c.jpg": ["1,000 birds fly"]}
CLEAN = 'image,caption\na.jpg,"A dog, a ""good"" one"\na.jpg,Un café\nb b.jpg,A cat; asleep\nc.jpg,"1,000 birds fly"\n'
ROWS = [(name, text) for name, texts in CAPTIONS.items() for text in texts]
BODY = CLEAN.split("\n", 1)[1]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "photos").mkdir()
    for index, name in enumerate(CAPTIONS):
        noise(index).save(tmp_path / "photos" / name)
    return tmp_path


def read(source, **options):
    return {row["image_id"]: row["captions"] for split in load_captions(source, **options).values() for row in split}


def repairs(source):
    return {each["repair"].split(" (")[0]: each["count"] for each in describe_data(source)["repairs"]}


def lines(template, header=""):
    return header + "".join(template.format(*row) + "\n" for row in ROWS)


TABLES = {
    "clean": ("captions.csv", CLEAN),
    "byte order mark": ("captions.csv", CLEAN.encode("utf-8-sig")),
    "crlf": ("captions.csv", CLEAN.replace("\n", "\r\n")),
    "utf-16": ("captions.csv", CLEAN.encode("utf-16")),
    "utf-16 with no mark": ("captions.csv", CLEAN.encode("utf-16-be")),
    "windows-1252": ("captions.csv", CLEAN.encode("cp1252")),
    "semicolons": ("shop.csv", lines("{};{}", "sep=;\nimage;caption\n")),
    "tabs": ("shop.tsv", lines("{}\t{}", "image\tcaption\n")),
    "other headers": ("shop.csv", " File Name , CAPTION\n" + BODY),
    "foreign headers": ("shop.csv", "Bild,Beschreibung\n" + BODY),
    "no header": ("shop.csv", BODY),
    "title rows": ("shop.csv", "Our photos,\nExported,today\n\n" + CLEAN),
    "empty rows and columns": ("shop.csv", CLEAN.replace("\n", ",,\n,,,\n\n")),
    "padded cells": ("shop.csv", CLEAN.replace(".jpg,", ".jpg , ").replace("\n", " \n")),
    "unquoted commas": ("captions.txt", lines("{},{}", "image,caption\n")),
    "other columns": ("shop.tsv", lines("7\t{1}\t9.50\t{0}", "\tdescription\tprice\tphoto\n")),
    "kaggle": ("results.csv", lines("{}| 0| {}", "image_name| comment_number| comment\n")),
    "flickr tokens": ("results.token", lines("{}#0\t{}")),
    "json lines": ("photos/metadata.jsonl", "".join(json.dumps({"file_name": n, "text": t}) + "\n" for n, t in ROWS)),
    "flickr tokens saved again": ("results.token", BODY.replace(".jpg,", ".jpg#0\t")),
    "decomposed accents": ("captions.csv", CLEAN.replace("é", "e\u0301")),
    "gzipped": ("shop.csv.gz", gzip.compress(CLEAN.encode())),
    "json mapping": ("shop.json", json.dumps(CAPTIONS)),
    "lists as text": ("shop.tsv", "image\tcaptions\n" + "".join(f"{n}\t{t!r}\n" for n, t in CAPTIONS.items())),
    "numbered columns": (
        "shop.tsv",
        "\n".join(["image\tcaption_0\tcaption_1", *("\t".join([n, *t]) for n, t in CAPTIONS.items())]),
    ),
}


@pytest.mark.parametrize("variant", TABLES)
def test_every_variant_reads_as_the_clean_file(variant, folder):
    name, content = TABLES[variant]
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    assert read(folder) == read(folder / name) == CAPTIONS


def test_accents_match_however_they_are_composed_and_a_split_is_never_a_caption(folder):
    noise(0).save(folder / "photos" / "cafe\u0301.jpg")
    (folder / "x.csv").write_text("image,caption,split\ncaf\u00e9.jpg,a cup,Train.\n", encoding="utf-8")
    assert load_captions(folder)["train"]["captions"][:] == [["a cup"]]
    (folder / "x.csv").write_text("image,split\na.jpg,train\n")
    with pytest.raises(ValueError, match="no column of captions"):
        read(folder)


def test_a_stray_quote_swallows_no_rows(folder):
    (folder / "x.csv").write_text('image,caption\na.jpg,"Big dog\nb b.jpg,a cat\nc.jpg,a screen of 27"\n')
    assert read(folder) == {"a.jpg": ['"Big dog'], "b b.jpg": ["a cat"], "c.jpg": ['a screen of 27"']}


def test_a_text_beside_each_image(folder):
    for name, texts in CAPTIONS.items():
        (folder / "photos" / name).with_suffix(".txt").write_text("\n".join(texts), encoding="utf-8")
    (folder / "photos" / "._a.jpg").write_bytes(b"litter")
    noise(9).save(folder / "photos" / "d.jpg")
    assert read(folder / "photos") == CAPTIONS
    assert repairs(folder)["images with no caption dropped"] == 1


def test_every_repair_is_counted_and_shown(folder, capsys):
    (folder / "x.csv").write_text('Title\nimage,caption\na.jpg,"two\nlines"\na.jpg,\n,lost\nc.jpg,x, y\ngone.jpg,z\n')
    assert repairs(folder) == {
        "title rows skipped": 1,
        "captions with line breaks joined": 1,
        "empty captions dropped": 1,
        "rows with no image dropped": 1,
        "captions with unquoted separators joined": 1,
        "missing images dropped with their 1 captions": 1,
        "images given a seeded split, which is not a standard one": 2,
    }
    status, out, _ = cli(capsys, "data", folder)
    assert status == 0 and "two lines" in out and f"tried {folder / 'gone.jpg'}" in out


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "Found no captions"),
        ({"x.csv": ""}, "is empty"),
        ({"x.csv": "image,text,description\na.jpg,a dog,a cat\n"}, "several columns.*--caption-column"),
        ({"x.csv": "image,caption,price\na.jpg,a dog, a cat,3\n"}, "4 cells for 3 columns"),
        ({"x.csv": "image,caption,split\na.jpg,a dog,holdout\n"}, "the split 'holdout'"),
        ({"x.csv": "image,caption\nx.jpg,a dog\ny.jpg,a cat\n"}, r"2 of 2 images are missing \(tried .*x.jpg"),
        ({"x.csv": CLEAN, "y.csv": CLEAN}, "pass the file that you mean"),
        ({"x.csv": CLEAN.encode() + "c.jpg,é".encode("cp1252")}, "mixed encoding at line 6"),
        ({"x.json": '{"annotations": [{"image_id": 1, "bbox": []}]}'}, "not a COCO captions file"),
        ({"x.jsonl": '{"image": "a.jpg", "text": "a"}\n{"image"\n'}, "not valid JSON at line 2"),
        ({"x.csv": "image,caption\na.jpg,żółty pies na łące".encode("cp1250")}, "x.csv .*save it as UTF-8"),
        ({"x.json": '{"a.jpg": [101, 7, 102]}'}, "x.json: A caption is a list of numbers"),
        ({"x.xlsx": "PK"}, "save it as CSV"),
        ({"x.csv": "image,caption\na.jpg,собака бежит по траве".encode("cp1251")}, "x.csv .*save it as UTF-8"),
        ({"x.csv": "image,caption\na.jpg,犬 が 走る".encode("shift_jis")}, "x.csv .*save it as UTF-8"),
        ({"x.csv": "image,caption\na.jpg," + "x" * 200_000}, "x.csv: .*limit of 100,000 characters"),
        ({"x.csv": 'image,caption\na.jpg,"' + "x, y\n" * 40_000 + '"'}, "x.csv: .*limit of 100,000 characters"),
        ({"x.json": json.dumps({"a.jpg": "x" * 200_000})}, "x.json: .*limit of 100,000 characters"),
        ({"x.json": "[" * 100_000 + "]" * 100_000}, "x.json: .*limit of 100 levels"),
        ({"x.json": '{"a.jpg": ' + "[" * 500 + "]" * 500 + "}"}, "x.json: .*limit of 100 levels"),
        ({"x.csv.gz": gzip.compress(CLEAN.encode())[:-20]}, "x.csv.gz is not a whole gzip file"),
        ({"x.parquet": "PAR1"}, "x.parquet is not a whole parquet file"),
        ({"x.tsv": "image\tnames\tkinds\na.jpg\tpug\ttoy dog\n"}, "has labels and no captions"),
    ],
)
def test_what_is_ambiguous_or_broken_is_named(files, message, folder):
    for name, content in files.items():
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(ValueError, match=message):
        load_captions(folder)


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("x.json", ["a", "dog", "in", "New York"]),
        ("x.json", [["a", "dog", "in", "New", "York"]]),
        ("x.tsv", "['a', 'dog', 'in', 'New', 'York']"),
        ("x.tsv", "[['a' 'dog' 'in' 'New' 'York']]"),
        ("x.tsv", "('a', 'dog', 'in', 'New', 'York')"),
    ],
)
def test_a_caption_saved_as_its_words_is_joined(name, cell, folder):
    (folder / name).write_text(json.dumps({"a.jpg": cell}) if name == "x.json" else f"image\tcaption\na.jpg\t{cell}\n")
    assert read(folder) == {"a.jpg": ["a dog in New York"]}
    assert repairs(folder)["captions saved as lists of words joined"] == 1


def test_a_list_of_captions_is_not_taken_for_words():
    for captions in (["a dog", "Puppy", "Dog"], ["一只狗在草地上跑", "小狗正在玩球"], ["dog", ""]):
        assert list(filter(None, captions_in(captions))) == list(filter(None, captions))
    assert captions_in(["一只", "狗", "在", "跑"]) == ["一只 狗 在 跑"]
    assert captions_in("""['a dog'\n "it's a cat"]""") == ["a dog", "it's a cat"]
    assert captions_in('("Stop")') == ['("Stop")']


def test_bars_between_phrases_stay_in_the_caption(folder):
    texts = {"train": "a dog | on grass, wet | in the sun", "validation": "a cat | asleep | on a bed", "test": "birds"}
    rows = [f"photos/{name}\t{split}\t{text}\n" for name, (split, text) in zip(CAPTIONS, texts.items(), strict=True)]
    (folder / "x.tsv").write_text("".join(["image\tsplit\tcaption\n", *rows]))
    assert {name: split["captions"][0][0] for name, split in load_captions(folder / "x.tsv").items()} == texts


def test_a_missing_image_is_not_replaced_by_its_namesake_in_another_folder(folder):
    (folder / "other").mkdir()
    noise(9).save(folder / "other/d.jpg")
    (folder / "x.csv").write_text("photos/a.jpg,a dog\nphotos/d.jpg,a cat\nC:\\moved\\c.jpg,birds\n")
    assert list(read(folder).values()) == [["a dog"], ["birds"]]


def test_unreadable_images_are_dropped_early_and_named(folder, capsys):
    (folder / "x.csv").write_text(CLEAN, encoding="utf-8")
    (folder / "photos/a.jpg").write_bytes((folder / "photos/a.jpg").read_bytes()[:-50])
    (folder / "photos/c.jpg").write_text("<html>Gone</html>")
    assert list(read(folder)) == ["b b.jpg"]
    status, out, _ = cli(capsys, "data", folder)
    assert status == 0 and "2 unreadable images" in out and "a.jpg: image file is truncated" in out and "c.jpg" in out
    (folder / "photos/b b.jpg").write_bytes(b"")
    with pytest.raises(InputError, match="No image .* can be read.*3 unreadable"):
        read(folder)


def test_two_images_never_share_a_text(folder):
    photos = folder / "photos"
    noise(9).save(photos / "a.png")
    (photos / "a.txt").write_text("a cat")
    with pytest.raises(InputError, match="a.txt for a.jpg and a.png"):
        read(photos)
    (photos / "c.TXT").write_text("birds")
    assert read(photos) == {"c.jpg": ["birds"]}
    (photos / "a.png.txt").write_text("a dog")
    assert read(photos) == {"a.jpg": ["a cat"], "a.png": ["a dog"], "c.jpg": ["birds"]}


def test_namesakes_in_other_folders_keep_their_own_captions(tmp_path):
    for name in ("cats", "dogs"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "metadata.csv").write_text(f"file_name,text\n1.jpg,two {name}\n")
        noise(0).save(tmp_path / name / "1.jpg")
    assert read(tmp_path) == {"cats/1.jpg": ["two cats"], "dogs/1.jpg": ["two dogs"]}
    (tmp_path / "dogs/1.jpg").unlink()
    assert read(tmp_path) == {"cats/1.jpg": ["two cats"]}
    (tmp_path / "all.csv").write_text("cats/1.jpg,two cats\ndogs/1.jpg,two dogs\n")
    assert read(tmp_path / "all.csv") == {"cats/1.jpg": ["two cats"]}


def random_table(generator):
    """Captions full of separators and quotes, in a table that some spreadsheet could have saved."""
    pieces = ["dog", "café", "1,5", '27"', '"big"', "it's", "a;b", "x|y", "猫", "two\nlines", "=1+1", "on", "a"]
    rows = [
        (f"{generator.choice(['a', 'b c', 'd,e'])}{index // 2}.jpg", " ".join(generator.choices(pieces, k=4)))
        for index in range(generator.randint(1, 8))
    ]
    text, order = io.StringIO(), generator.choice([1, -1])
    writer = csv.writer(
        text,
        delimiter=generator.choice(",;\t"),
        quoting=generator.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        lineterminator=generator.choice(["\n", "\r\n"]),
    )
    header = generator.choice([("image", "caption"), ("File Name", "TEXT"), ("Bild", "Inhalt")])[::order]
    writer.writerows(generator.choice([[], [header], [("Our photos", ""), (), header]]))
    for row in rows:
        writer.writerows([row[::order], *[("", "")] * generator.randint(0, 1)])
    return text.getvalue().encode(generator.choice(["utf-8", "utf-8-sig", "utf-16"])), rows


def pairs_in(path):
    return sorted((entry.image, text) for entry in read_captions(path, Choices())[0].kept() for text in entry.captions)


def test_any_table_that_a_spreadsheet_saves_is_read_back(tmp_path):
    for seed in range(200):
        content, rows = random_table(random.Random(seed))
        (tmp_path / "x.csv").write_bytes(content)
        assert pairs_in(tmp_path / "x.csv") == sorted((name, " ".join(text.split())) for name, text in rows), seed


@pytest.mark.parametrize("variant", ["clean", "kaggle", "flickr tokens", "json lines", "json mapping", "gzipped"])
def test_a_damaged_file_is_read_or_refused_by_name(variant, tmp_path):
    name, content = TABLES[variant]
    path, generator = tmp_path / name.removeprefix("photos/"), random.Random(0)
    for _ in range(100):
        damaged = bytearray(content if isinstance(content, bytes) else content.encode())
        start = generator.randrange(len(damaged))
        damaged[start : start + generator.choice([0, 1, 9, 999])] = generator.choices(b'"\n\t,[]{}:1\0\xff', k=2)
        path.write_bytes(damaged)
        try:
            assert pairs_in(path)
        except InputError as error:
            assert path.name in str(error)


def test_labelled_photos_and_captions_without_photos(tmp_path):
    (tmp_path / "x.csv").write_text("Our photos\nImage;Names;Kinds\np/a.jpg;pug|pug dog;dog\np/b.jpg;;\n")
    assert read_labelled(tmp_path / "x.csv") == [
        (tmp_path / "p/a.jpg", "", ["pug", "pug dog"], ["dog"]),
        (tmp_path / "p/b.jpg", "", [], []),
    ]
    text = 'image_id\tcaption\n7\t"Stop, it says\n\tone\n7\ta 27"\n\ttwo\n8\t\n'
    (tmp_path / "x.tsv.gz").write_bytes(gzip.compress(text.encode()))
    assert read_texts(tmp_path / "x.tsv.gz") == [("7", ['"Stop, it says', 'a 27"']), (None, ["one"]), (None, ["two"])]
    with pytest.raises(InputError, match="no column called caption"):
        read_texts(tmp_path / "x.csv")


def test_flags_settle_columns_and_the_image_folder(folder, tmp_path_factory):
    table = tmp_path_factory.mktemp("elsewhere") / "x.csv"
    table.write_text("sku,en,de\na,a dog,ein Hund\n")
    assert read(table, images=folder / "photos", image_column="sku", caption_column="de") == {"a": ["ein Hund"]}


def test_the_seeded_split_goes_by_image_and_not_by_row_order(tmp_path, caplog):
    rows = [f"{index}.png,caption {number}\n" for index in range(30) for number in range(2)]
    for index in range(30):
        noise(index).save(tmp_path / f"{index}.png")
    splits = []
    for order in (rows, rows[::-1]):
        (tmp_path / "x.csv").write_text("".join(order))
        splits.append({name: set(split["image_id"]) for name, split in load_captions(tmp_path).items()})
    assert splits[0] == splits[1]
    assert [len(ids) for ids in splits[0].values()] == [24, 3, 3]
    assert "not a standard one" in caplog.text


def test_coco_keeps_its_ids_and_splits_and_never_trains_on_held_out_images(folder):
    (folder / "annotations").mkdir()
    (folder / "annotations" / "instances_train2017.json").write_text("not read")
    for split, ids in (("train", [0, 1, 2]), ("val", [2])):
        images = [{"id": key, "file_name": list(CAPTIONS)[key]} for key in ids]
        notes = [{"image_id": key, "caption": f"photo {key}"} for key in ids]
        (folder / "annotations" / f"captions_{split}2017.json").write_text(
            json.dumps({"images": images, "annotations": notes})
        )
    data = load_captions(folder)
    assert {name: split["image_id"][:] for name, split in data.items()} == {"train": [0, 1], "validation": [2]}
    assert data["train"].column_names == ["image_id", "image", "captions"]
    assert data["train"][0]["image"].size == (40, 30)
    assert read(folder / "annotations" / "captions_val2017.json") == {2: ["photo 2"]}


def test_karpathy_uses_its_own_tokens_and_trains_on_restval(folder):
    sentences = [{"tokens": ["a", "tshirt"], "raw": "A T-shirt."}]
    images = [
        {
            "filepath": "photos",
            "filename": name,
            "imgid": index,
            "cocoid": 100 + index,
            "split": split,
            "sentences": sentences,
            "sentids": [1],
        }
        for index, (name, split) in enumerate(zip(CAPTIONS, ["train", "restval", "test"], strict=True))
    ]
    (folder / "dataset_coco.json").write_text(json.dumps({"images": images, "dataset": "coco"}))
    data = load_captions(folder)
    assert {name: split["image_id"][:] for name, split in data.items()} == {"train": [100, 101], "test": [102]}
    assert data["test"][0]["captions"] == ["a tshirt"]


def embedded(name):
    noise(len(name) + ord(name[0])).save(buffer := io.BytesIO(), "JPEG")
    return {"bytes": buffer.getvalue(), "path": name}


SCHEMAS = {
    "jxie/flickr8k": lambda name, texts: [
        {"image": embedded(name), **{f"caption_{i}": texts[i] if i < len(texts) else None for i in range(5)}}
    ],
    "lmms-lab/flickr30k": lambda name, texts: [
        {
            "image": embedded(name),
            "caption": texts,
            "sentids": ["1"],
            "img_id": name,
            "filename": name,
        }
    ],
    "yerevann/coco-karpathy": lambda name, texts: [
        {
            "filepath": "photos",
            "filename": name,
            "imgid": 0,
            "split": "restval",
            "sentences": texts,
            "cocoid": ord(name[0]),
            "url": "unused",
        }
    ],
    "a row a caption": lambda name, texts: [{"image": embedded(name), "text": text} for text in texts],
}


@pytest.mark.parametrize("schema", SCHEMAS)
def test_hub_schemas_give_one_row_an_image(schema, folder, monkeypatch):
    import datasets

    rows = [row for name, texts in CAPTIONS.items() for row in SCHEMAS[schema](name, texts)]
    (folder / "data").mkdir()
    for number, part in enumerate((rows[:1], rows[1:])):
        pq.write_table(pa.Table.from_pylist(part), folder / "data" / f"train-0000{number}-of-00002.parquet")
    data = load_captions(folder)
    assert data["train"]["captions"][:] == list(CAPTIONS.values())
    assert data["train"][0]["image"].size == (40, 30)
    assert "image" not in rows[0] or data["train"]["image_id"][:] == list(CAPTIONS)

    hub = datasets.Dataset.from_list(rows)
    hub = hub.cast_column("image", datasets.Image()) if "image" in rows[0] else hub
    monkeypatch.setattr(datasets, "load_dataset", lambda name: {"someone/captions": {"train": hub}}[name])
    assert read("someone/captions", images=folder) == read(folder)


def test_the_real_data_sets(real_data, capsys):
    status, out, _ = cli(capsys, "data", real_data / "flickr8k", "--json")
    assert status == 0
    assert [split["images"] for split in json.loads(out)["splits"].values()] == [5992, 1000, 1000]
    assert repairs(real_data / "flickr8k") == {
        "missing images dropped with their 5 captions": 1,
        "images in no split list dropped": 91,
    }
    assert [len(split) for split in load_captions(real_data / "coco-4k").values()] == [3362, 171, 300]
    assert repairs(real_data / "flickr30k-sample")["rows that lack a separator repaired"] == 1
    assert read(real_data / "flickr30k-sample")["2199200615.jpg"][4] == "A dog runs across the grass."


def test_accents_scripts_sizes_and_brands_are_words():
    text = "Café H&M T-shirt, size 3.5 (XL/2); a man 's 1,000 шапка हिन्दी 100% <pad>"
    words = "café h&m t-shirt size 3.5 xl/2 a man's 1,000 шапка हिन्दी 100% pad"
    assert split_words(make_tokenizer(), text) == words.split()


def test_rare_words_are_kept_only_while_the_vocabulary_is_small():
    captions = [["a", "dog"], ["a", "dog"], ["a", "cat"]]
    assert build_vocabulary(captions, min_count=2)[4:] == ["a", "dog"]
    assert build_vocabulary(captions, min_count=2, min_size=100)[4:] == ["a", "dog", "cat"]
    assert build_vocabulary(captions, min_count=1, known=["cat"]) == ["cat", "a", "dog"]

"""The files of well-known data sets, in the forms that they are distributed in."""

import gzip
import io
import json
import tarfile
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import noise

from hf_caption import InputError
from hf_caption.data import describe_data, load_captions


def jpeg(seed):
    noise(seed).save(buffer := io.BytesIO(), "JPEG")
    return buffer.getvalue()


def write(folder, files):
    """None stands for a photo, and a list or a dict for JSON."""
    for seed, (name, content) in enumerate(files.items()):
        content = (
            jpeg(seed) if content is None else json.dumps(content) if isinstance(content, list | dict) else content
        )
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def read(source):
    data = load_captions(source)
    return {name: dict(zip(split["image_id"], split["captions"], strict=True)) for name, split in data.items()}


def test_vizwiz_loses_its_canned_and_rejected_captions_and_its_test_split(tmp_path):
    flags = {"a tin": (False, False), "too blurred": (True, False), "spam": (False, True)}
    notes = [{"image_id": 1, "caption": text, "is_precanned": a, "is_rejected": b} for text, (a, b) in flags.items()]
    files = {"annotations/val.json": {"images": [{"id": 1, "file_name": "v.jpg"}], "annotations": notes}}
    files |= {"annotations/test.json": {"info": {}, "images": [{"id": 2, "file_name": "t.jpg"}]}}
    write(tmp_path, files | {"val/v.jpg": None, "test/t.jpg": None})
    assert read(tmp_path) == {"validation": {1: ["a tin"]}}
    assert [each["repair"].split()[0] for each in describe_data(tmp_path)["repairs"]] == ["canned", "rejected", "test"]
    with pytest.raises(InputError, match="test.json has no column of captions"):
        read(tmp_path / "annotations/test.json")


def test_textcaps(tmp_path):
    texts, row = ["a sign", "it says stop"], {"image_id": "ab", "image_name": "ab", "image_path": "train/ab.jpg"}
    rows = [row | {"caption_id": 1, "caption_str": text, "reference_strs": texts} for text in texts]
    files = {"TextCaps_0.1_val.json": {"dataset_name": "textcaps", "data": rows}, "train_images/ab.jpg": None}
    write(tmp_path, files | {"TextCaps_0.1_test.json": {"data": [row]}})
    assert read(tmp_path) == {"validation": {"ab": texts}}


def test_nocaps(tmp_path):
    images = [{"id": 0, "file_name": "00ab.jpg", "open_images_id": "00ab", "domain": "in-domain"}]
    files = {"nocaps_val_4500_captions.json": {"images": images, "annotations": [{"image_id": 0, "caption": "a cow"}]}}
    write(tmp_path, files | {"nocaps_test_image_info.json": {"images": images}, "val/00ab.jpg": None})
    assert read(tmp_path) == {"validation": {0: ["a cow"]}}


def test_localized_narratives_come_in_shards_and_name_coco_images_by_number(tmp_path):
    files = {"train2017/000000000009.jpg": None, "train2014/COCO_train2014_000000000025.jpg": None}
    for shard, number in enumerate(("9", "25")):
        row = {"image_id": number, "caption": f"Photo {number}.", "timed_caption": [], "traces": []}
        files[f"coco_train_localized_narratives-0000{shard}-of-00002.jsonl"] = row
    write(tmp_path, files)
    assert read(tmp_path) == {"train": {"9": ["Photo 9."], "25": ["Photo 25."]}}


def test_conceptual_captions_and_what_its_scripts_write(tmp_path):
    rows = {"https://a.example/?id=1": '" a dog , wet', "https://b.example/x.jpg": "a cat , dry"}
    rows |= {"https://c.example/y.jpg": "a gone bird"}
    write(tmp_path, {"Train_GCC-training.tsv": "".join(f"{text}\t{url}\n" for url, text in rows.items())})
    with pytest.raises(InputError, match="3 of 3 images are missing .*download them"):
        read(tmp_path)
    files = {url: f"training/{number}_{zlib.crc32(url.encode())}" for number, url in enumerate(list(rows)[:2])}
    report = "".join(f"{text}\t{files.get(url, '')}\ttraining\timage/jpeg\t200\t{url}\n" for url, text in rows.items())
    listing = "title\tfilepath\n" + "".join(f"{rows[url]}\t{file}\n" for url, file in files.items())
    write(tmp_path, dict.fromkeys(files.values()))
    assert read(tmp_path) == {"train": {url: [rows[url]] for url in files}}
    write(tmp_path, {"downloaded_training_report.tsv.gz": gzip.compress(report.encode()), "output.csv": listing})
    for name in ("downloaded_training_report.tsv.gz", "output.csv"):
        assert list(read(tmp_path / name)["train"].values()) == [[rows[url]] for url in files]


def write_shard(path, members):
    with tarfile.open(path, "w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


@pytest.mark.parametrize("form", ["files", "webdataset"])
def test_what_img2dataset_writes(form, tmp_path):
    for shard in "01":
        members = {
            f"{shard}0.jpg": jpeg(int(shard)),
            f"{shard}0.txt": b"a dog",
            f"{shard}0.json": b'{"caption": "a dog"}',
        }
        statuses = {f"{shard}0": "success", f"{shard}1": "failed_to_download", f"{shard}2": "failed_to_resize"}
        rows = [{"caption": "a dog", "url": "https://a.example/", "key": k, "status": v} for k, v in statuses.items()]
        pq.write_table(pa.Table.from_pylist(rows), tmp_path / f"{shard}.parquet")
        write(tmp_path, {f"{shard}_stats.json": {"count": 3}})
        if form == "files":
            write(tmp_path / shard, members)
        else:
            write_shard(tmp_path / f"{shard}.tar", members)
    ids = ["00", "10"] if form == "files" else ["0.tar/00.jpg", "1.tar/10.jpg"]
    assert read(tmp_path) == {"train": {key: ["a dog"] for key in ids}}


def test_a_shard_with_odd_samples_or_cut_short(tmp_path):
    members = {"../a.jpg": jpeg(0), "../a.json": b'{"caption": "a dog"}', "../._a.jpg": b"litter", "b.txt": b"alone"}
    write_shard(path := tmp_path / "val-0.tar", members | {"c.jpg": jpeg(1), "c.png": jpeg(2), "c.txt": b"which?"})
    assert read(path) == {"validation": {"val-0.tar/../a.jpg": ["a dog"]}}
    assert describe_data(path)["repairs"][0]["count"] == 2
    assert not (tmp_path.parent / "a.jpg").exists()
    path.write_bytes(path.read_bytes()[:700])
    with pytest.raises(InputError, match="val-0.tar is not a whole tar archive"):
        read(path)

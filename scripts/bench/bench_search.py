"""Measure `search`: its recall beside the stock SigLIP 2, when it says that nothing fits, and its time on many photos.

Each part adds its own key to the output.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from hf_caption.files import cache_folder
from hf_caption.hub.bundled import model_source
from hf_caption.hub.folders import read_settings
from hf_caption.inference.index import Entry, Index, file_stamp, packed
from hf_caption.inference.text_tower import TextTower, clean_text
from hf_caption.library import Searcher

ROUNDS = 3
# For coco-4k's validation photos. A model wrote them: COCO's common subjects, subjects that it lacks, and nonsense.
QUERIES = {
    "present": "dog;cat;pizza;train;beach;food;people;a man;kitchen;snow;tennis;bathroom;giraffe;bus;animals;Hund;"
    "Katze;Zug;Strand;Küche;ein Mann spielt Tennis;ein Badezimmer;Essen auf einem Teller;un perro;un gato;un tren;"
    "la playa;una jirafa;gente esquiando;un chien;un avion;une salle de bain;des zèbres;кошка;поезд;猫;電車;長頸鹿;"
    "피자;قطار;un elefante;um ônibus;olifant;kot",
    "absent": "an astronaut on the moon;a volcano erupting;the Eiffel Tower;a submarine;a dragon breathing fire;"
    "an x-ray of a hand;northern lights;a tax form;a chess board;pyramids of Giza;a kangaroo;a tornado;fireworks;"
    "a penguin;a rocket launch;a cactus in the desert;a dentist at work;a wind turbine;ein Vulkanausbruch;ein U-Boot;"
    "Feuerwerk;ein Schachbrett;ein Känguru;un astronauta en la luna;un pingüino;fuegos artificiales;un dragón;"
    "une aurore boréale;une éolienne;извержение вулкана;пингвин;花火;宇宙飛行士;企鹅;토네이도;بركان",
    "nonsense": "asdfghjkl;qwerty;xyzzy plugh;zzzzzz;sdkjfh skdjfh;???;12345;lorem ipsum dolor;the of and;"
    "blorptastic snigglefritz;jjjj kkkk;xq7 zzk9;...;фывапролд;ああああ;qzxv wkpj;flurble;aaaa;mnbvcxz;"
    "the meaning of tuesday",
}


def recall(model: Path, coco: Path) -> dict[str, Any]:
    """How often a photo's first reference finds it first, among the test photos."""
    annotations = json.loads((coco / "annotations" / "captions_test.json").read_bytes())
    references = {each["image_id"]: each["caption"] for each in reversed(annotations["annotations"])}
    photos = [str(coco / "test" / each["file_name"]) for each in annotations["images"]]
    texts = [clean_text(references[each["id"]]) for each in annotations["images"]]
    searcher = Searcher(photos, model=model)
    firsts = [[row["image"] for row in searcher.search(text, top=1)] for text in texts]

    config = read_settings(model / "config.json")
    backbone = config["backbone_name"], config["backbone_revision"]
    stock_photos, stock_texts = stock_embeddings(*backbone, photos, texts)
    agreement = (TextTower(*backbone).embed(texts[:50]) * stock_texts[:50]).sum(1)
    return {
        "photos": len(photos),
        "ours": round(100 * statistics.mean(first == [photo] for first, photo in zip(firsts, photos, strict=True)), 1),
        "stock": round(100 * float(np.mean((stock_texts @ stock_photos.T).argmax(1) == np.arange(len(photos)))), 1),
        "no_photo_fits": firsts.count([]),
        "lowest_agreement_of_50_texts": 100 * float(agreement.min()),
    }


def stock_embeddings(backbone: str, revision: str, photos: list[str], texts: list[str]) -> list[np.ndarray]:
    import torch
    from PIL import Image
    from transformers import AutoModel, AutoProcessor

    model = AutoModel.from_pretrained(backbone, revision=revision, dtype=torch.float32)
    processor = AutoProcessor.from_pretrained(backbone, revision=revision)
    outputs = []
    for start in range(0, len(photos), 16):
        images = [Image.open(photo).convert("RGB") for photo in photos[start : start + 16]]
        padding = {"padding": "max_length", "max_length": 64, "truncation": True}
        inputs = processor(text=texts[start : start + 16], images=images, return_tensors="pt", **padding)
        with torch.no_grad():
            output = model(**inputs)
        outputs.append((output.image_embeds.numpy(), output.text_embeds.numpy()))
    return [np.concatenate(each) for each in zip(*outputs, strict=True)]


def refusals(model: Path, coco: Path) -> dict[str, Any]:
    """For each kind of query, how many find no photo."""
    searcher, counts = Searcher(coco / "val", model=model), {}
    for kind, joined in QUERIES.items():
        queries = joined.split(";")
        counts[kind] = {"queries": len(queries), "no_photo_fits": sum(not searcher.search(each) for each in queries)}
    return counts


def timing(model: Path, counts: list[int]) -> dict[str, Any]:
    """On empty files whose random embeddings are already indexed, in a cache of their own."""
    config = read_settings(model / "config.json")
    TextTower(config["backbone_name"], config["backbone_revision"])
    towers, results = cache_folder("text_towers"), {}
    for count in counts:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["HF_CAPTION_CACHE"] = scratch
            Path(scratch, towers.name).symlink_to(towers)
            photos = Path(scratch, "photos").resolve()
            fill(model, photos, count, config["feature_size"])
            results[str(count)] = time_queries(model, photos)
    os.environ["HF_CAPTION_CACHE"] = str(towers.parent)
    return results


def fill(model: Path, photos: Path, count: int, width: int) -> None:
    random = np.random.default_rng(0)
    with closing(Index(model)) as index:
        for start in range(0, count, 500):
            (folder := photos / f"album {start}").mkdir(parents=True)
            entries = []
            for number in range(start, min(start + 500, count)):
                (photo := folder / f"IMG_{number}.jpg").touch()
                embedding = packed(random.standard_normal(width) / width**0.5)
                entries.append(Entry(bytes(photo), file_stamp(bytes(photo)), embedding))
            index.write(entries)


def time_queries(model: Path, photos: Path) -> dict[str, float]:
    command = [sys.executable, "-m", "hf_caption", "search", "a dog in sunglasses", photos, "--model", model]
    fresh, running = [], []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
        fresh.append(time.perf_counter() - start)
    searcher = Searcher(photos, model=model)
    for query in QUERIES["present"].split(";")[:21]:
        start = time.perf_counter()
        searcher.search(query)
        running.append(time.perf_counter() - start)
    return {"fresh_seconds": statistics.median(fresh), "running_ms": 1000 * statistics.median(running[1:])}


def main() -> None:
    from scripts.studies.study import write_results

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=["recall", "refusals", "timing"])
    parser.add_argument("--coco", type=Path, help="the folder coco-4k, for recall and refusals")
    parser.add_argument("--model", default="boficap")
    parser.add_argument("--counts", type=int, nargs="+", default=[10_000, 100_000], help="photos, for timing")
    parser.add_argument("--output", type=Path, required=True)
    given = parser.parse_args()
    model = model_source(given.model)
    results = json.loads(given.output.read_bytes()) if given.output.exists() else {}
    for part in given.parts:
        if part == "timing":
            results[part] = timing(model, given.counts)
        else:
            results[part] = (recall if part == "recall" else refusals)(model, given.coco)
        write_results(given.output, results)


if __name__ == "__main__":
    main()

"""From nothing to the scores on a standard test split: fetch the data, train at full size, and evaluate."""

import csv
import json
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from accelerate import PartialState
from datasets import Dataset, DatasetDict, Image

from ..core.errors import InputError
from ..data.standard import COCO, FLICKR30K, StandardData, load_standard
from ..evaluation import evaluate
from ..files import PathLike, atomically, write_text
from .recipe import load_recipe
from .run import train

logger = logging.getLogger(__name__)

_MARKER = ".reproduce"
_SIGLIP_GRID = {"backbone": "google/siglip-base-patch16-224", "model.grid_size": 7}


class System(NamedTuple):
    """A row of the results."""

    recipe: str
    paper: dict[str, float] | None = None  # its scores there
    mode: str | None = None
    is_teacher: bool = False  # that of the recipe's model


class Experiment(NamedTuple):
    data: StandardData
    systems: dict[str, System]


EXPERIMENTS = {
    "boficap": Experiment(
        COCO,
        {
            "teacher": System("boficap-coco", {"bleu_4": 39.3, "cider": 130.2}, is_teacher=True),
            "na": System("boficap-coco", {"bleu_4": 38.2, "cider": 125.6}, "na"),
            "sa": System("boficap-coco", {"bleu_4": 38.5, "cider": 127.5}, "sa"),
        },
    ),
    "viscon": Experiment(
        FLICKR30K,
        {
            "base": System("viscon-base-flickr", {"bleu_4": 21.2, "cider": 38.3}),
            "att": System("viscon-att-flickr", {"bleu_4": 21.0, "cider": 38.7}),
        },
    ),
    "open": Experiment(
        COCO,
        {
            "teacher": System("boficap-open-coco", is_teacher=True),
            "na": System("boficap-open-coco", mode="na"),
            "sa": System("boficap-open-coco", mode="sa"),
        },
    ),
}


def reproduce(
    experiment: str,
    output: PathLike,
    *,
    data: PathLike | None = None,
    images: PathLike | None = None,
    features: PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    device: str | None = None,
    meteor: bool = True,
) -> dict[str, dict[str, Any]]:
    """Train at full size, or resume, and return each system's scores on the test split, with the paper's as `paper`.

    Args:
        experiment: "boficap" on COCO, "viscon" on Flickr30k, or "open" for the open vocabulary on COCO.
        output: Ends with a model folder for each recipe, `predictions/` and `scores.json`.
        data: A local copy of the captions, with Karpathy's splits. They come from the Hub if None.
        images: A local copy of the photos. They come with the captions if None.
        features: For "boficap", region features in place of SigLIP's.
        overrides: Settings that replace the recipes', as for `train`.
        device: Where to train; a GPU if there is one, unless given.
        meteor: False skips METEOR, which starts Java.
    """
    if experiment not in EXPERIMENTS:
        raise InputError(f"No experiment is called {experiment!r}: choose one of {', '.join(EXPERIMENTS)}.")
    (standard, systems), folder = EXPERIMENTS[experiment], Path(output)
    settings = _defaults(experiment, features) | dict(overrides or {})
    recipes = {system.recipe: load_recipe(system.recipe, settings) for system in systems.values()}
    _claim(folder)

    splits = load_standard(standard, data, images, need_images=features is None)
    table = _write_table(splits, folder / "data" / f"{standard.name}.jsonl")
    for name, recipe in recipes.items():
        reads_texts = any(stage.epochs and stage.reads_texts for stage in recipe.stages.values())
        texts = [_write_texts(splits["train"], table.with_suffix(".tsv"))] if reads_texts else []
        train(name, table, folder / name, overrides=settings, features=features, texts=texts, device=device)

    results = {}
    for label, system in systems.items():
        recipe, model = recipes[system.recipe], str(folder / system.recipe)
        if system.is_teacher:
            own = Path(model, "training", "teacher")
            model = str(own if own.exists() else recipe.teacher)
        logger.info(f"Scoring {label} on the test split.")
        arguments: dict[str, Any] = {"mode": system.mode} if system.mode else {}
        arguments |= {"features": features, "backend": recipe.backend, "device": device, "meteor": meteor}
        scores = evaluate(
            table, model=model, output=folder / "predictions" / f"{label}.json", intervals=True, **arguments
        )
        results[label] = scores | {"paper": system.paper}
    if PartialState().is_main_process:
        write_text(folder / "scores.json", json.dumps(results, indent=1) + "\n")
    return results


def _defaults(experiment: str, features: PathLike | None) -> dict[str, Any]:
    if features is not None and experiment != "boficap":
        raise InputError(f"The experiment {experiment} computes its own features from photos: leave out --features.")
    if features is not None and not os.path.exists(features):
        raise InputError(f"The region features {os.fspath(features)} do not exist: give a TSV file or a folder.")
    if experiment != "boficap":
        return {}
    return {"parser": "spacy"} | (_SIGLIP_GRID if features is None else {})


def _claim(folder: Path) -> None:
    """The files are listed before the marker is looked for, since another process of this run may be writing both."""
    is_used = folder.is_file() or (folder.is_dir() and any(folder.iterdir()))
    if is_used and not (folder / _MARKER).exists():
        raise InputError(f"{folder} is not empty and holds no run to resume: choose a new output folder.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).touch()


def _write_table(splits: DatasetDict, path: Path) -> Path:
    """A row an image, with the path of its photo. It reads far quicker than a download that holds the photos."""
    with atomically(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        for split, rows in splits.items():
            for row in rows.cast_column("image", Image(decode=False)).to_list():
                file.write(json.dumps(row | {"image": row["image"]["path"], "split": split}) + "\n")
    return path


def _write_texts(rows: Dataset, path: Path) -> Path:
    """The training captions without their photos, in which an open vocabulary swaps the subjects."""
    with atomically(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t")
        writer.writerow(["image_id", "caption"])
        for image_id, captions in zip(rows["image_id"][:], rows["captions"][:], strict=True):
            writer.writerows((image_id, caption) for caption in captions)
    return path

"""Sequence-level distillation: the captioned photos, with the teacher's captions in place of their own.

The teacher has one best caption an image, which on a small data set is too little to learn its ways from.
So it can also caption blends of each image's features with those of a similar image.
"""

import random
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional as F
from tqdm import tqdm

from ...data.features import load_features
from ...files import cache_folder
from ...hub.cache import hold
from ...models.vision.backbone import fingerprint
from ..examples import Example, PhotoView
from ..student import Student
from ..teacher import Teacher

_POOL = 256  # a partner is the most similar of about this many random images, so the cost stays linear

Blend = tuple[int, float]  # another image, and its share


def examples(stage: str, student: Student, teacher: Teacher) -> list[Example]:
    """`teacher_captions` examples an image: itself and then blends, or without `blend`, the beam's hypotheses."""
    settings = student.recipe.stages[stage]
    if not (count := settings.teacher_captions) or not student.features:
        return []
    features = student.features_for(teacher.reader)
    folder, found = _store(teacher, features, student.accelerator.mixed_precision), []
    beam: dict[str, Any] = {} if settings.blend else {"num_beams": count, "num_return_sequences": count}
    rounds = range(count if settings.blend else 1)
    for number in tqdm(rounds, desc="Distilling", unit="round", disable=not student.accelerator.is_main_process):
        path = folder / (f"round-{number}.json" if settings.blend else f"beam-{count}.json")
        rows = teacher.remembered(path, partial(_caption_round, teacher, features, number, beam))
        views = _views(student.features, [(row[0], row[1]) for row in rows])
        for view, row in zip(views, rows, strict=True):
            found += [Example(view, [tuple(text.split())]) for text in row[2:]]
    return found


def _caption_round(teacher: Teacher, features: Sequence[Path], number: int, beam: dict[str, Any]) -> list[list[Any]]:
    """For each image, its blend and then its captions. The first round blends nothing in."""
    blends = _partners(features, random.Random(number)) if number else [(0, 0.0)] * len(features)
    groups = teacher.caption(_views(features, blends), **beam)
    return [[*blend, *(row["caption"] for row in group)] for blend, group in zip(blends, groups, strict=True)]


def _partners(features: Sequence[Path], generator: random.Random) -> list[Blend]:
    """For each image, another like it, and that one's share of the blend."""
    order = generator.sample(range(len(features)), len(features))
    partners: dict[int, int] = {}
    for pool in torch.tensor(order).tensor_split(max(1, len(order) // _POOL)):
        means = torch.stack([load_features(features[index]).mean(0) for index in pool.tolist()])
        means = F.normalize(means - means.mean(0), dim=1)
        nearest = (means @ means.T).fill_diagonal_(-2).argmax(1)
        partners.update(zip(pool.tolist(), pool[nearest].tolist(), strict=True))
    return [(partners[index], round(generator.uniform(0.25, 0.5), 3)) for index in range(len(features))]


def _store(teacher: Teacher, features: Sequence[Path], precision: str) -> Path:
    """A folder of the cache, named by all that shapes the teacher's captions."""
    model, files = teacher.reader[0], [(str(path), path.stat().st_mtime_ns) for path in features]
    settings = [model.config.vocabulary, model.generation_config.to_diff_dict(), precision, files]
    return hold(cache_folder("distilled", fingerprint(settings, model.trained_state())))


def _views(features: Sequence[Path], blends: Sequence[Blend]) -> list[PhotoView]:
    return [
        PhotoView(own, features[other] if share else None, share)
        for own, (other, share) in zip(features, blends, strict=True)
    ]

"""Sequence-level distillation: the teacher's captions as training examples.

The teacher has one best caption an image, which on a small data set is too little to learn its ways from.
So it can also caption blends of each image's features with those of a similar image.
"""

import json
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list
from torch.nn import functional as F
from tqdm import tqdm

from ..data.features import load_features
from ..evaluation.captioning import caption_features
from ..files import cache_folder, write_text
from ..models.backbone import fingerprint
from ..models.modeling_base import CaptionModel
from .building import Captioner
from .examples import Example, View
from .recipe import Stage

_POOL = 256  # a partner is the most similar of about this many random images, so the cost stays linear


def _partners(features: Sequence[Path], chance: random.Random) -> list[tuple[int, float]]:
    """For each image, another like it, and that one's share of the blend."""
    order = chance.sample(range(len(features)), len(features))
    partners: dict[int, int] = {}
    for pool in torch.tensor(order).tensor_split(max(1, len(order) // _POOL)):
        means = torch.stack([load_features(features[index]).mean(0) for index in pool.tolist()])
        means = F.normalize(means - means.mean(0), dim=1)
        nearest = (means @ means.T).fill_diagonal_(-2).argmax(1)
        partners.update(zip(pool.tolist(), pool[nearest].tolist(), strict=True))
    return [(partners[index], round(chance.uniform(0.25, 0.5), 3)) for index in range(len(features))]


def _store(teacher: CaptionModel, features: Sequence[Path], accelerator: Accelerator) -> Path:
    """A folder named by all that shapes the teacher's captions."""
    files = [(str(path), path.stat().st_mtime_ns) for path in features]
    settings = [teacher.config.vocabulary, teacher.generation_config.to_diff_dict(), accelerator.mixed_precision, files]
    return cache_folder("distilled", fingerprint(settings, teacher.trained_state()))


def distil(
    teacher: Captioner,
    teacher_features: Sequence[Path],
    features: Sequence[Path],
    stage: Stage,
    accelerator: Accelerator,
) -> list[Example]:
    """`stage.teacher_captions` examples an image: itself and then blends, or without `blend`, the beam's hypotheses.

    What the teacher writes is kept in the cache, a round at a time, and never made twice.
    """
    count, examples, folder = stage.teacher_captions, [], _store(teacher[0], teacher_features, accelerator)
    beam: dict[str, Any] = {} if stage.blend else {"num_beams": count, "num_return_sequences": count}
    rounds = range(count if stage.blend else 1)
    for number in tqdm(rounds, desc="Distilling", unit="round", disable=not accelerator.is_main_process):
        path = folder / (f"round-{number}.json" if stage.blend else f"beam-{count}.json")
        if broadcast_object_list([path.exists()])[0]:
            rows = json.loads(path.read_text(encoding="utf-8"))
        else:
            blends = _partners(teacher_features, random.Random(number)) if number else [(0, 0.0)] * len(features)
            with accelerator.autocast():
                found = caption_features(*teacher, _views(teacher_features, blends), View.load, **beam)
            rows = [[*blend, *(row["caption"] for row in group)] for blend, group in zip(blends, found, strict=True)]
            if accelerator.is_main_process:
                write_text(path, json.dumps(rows))
        views = _views(features, [(row[0], row[1]) for row in rows])
        examples += [
            Example(view, [tuple(text.split())]) for view, row in zip(views, rows, strict=True) for text in row[2:]
        ]
    return examples


def _views(features: Sequence[Path], blends: Sequence[tuple[int, float]]) -> list[View]:
    return [
        View(own, features[other] if share else None, share)
        for own, (other, share) in zip(features, blends, strict=True)
    ]

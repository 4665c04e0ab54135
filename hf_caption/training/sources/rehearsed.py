"""What an open vocabulary already knows, so that fine-tuning on a few subjects does not make it forget the others.

A photo is imagined for a name drawn at random, and the model as it stands captions it.
"""

import torch
from torch.nn import functional as F

from ..examples import MODEL_CAPTION_WEIGHT, EmbeddingView, Example
from ..student import Student
from ..teacher import Teacher

_MOST = 20_000
_SUBJECT, _NOISE = 0.25, 0.6  # the lengths of a real photo's parts, beside its share of the average photo


def examples(stage: str, student: Student, teacher: Teacher) -> list[Example]:
    count = min(_MOST, round(student.recipe.stages[stage].rehearsal * len(student.features)))
    if not count or student.model.config.names is None:
        return []
    encoder, generator = student.model.encoder, torch.Generator().manual_seed(student.recipe.seed)
    names = torch.randint(len(encoder.embeddings), (count,), generator=generator)
    subjects = F.normalize(encoder.embeddings[names] - encoder.name_mean, dim=1).cpu()
    noise = F.normalize(torch.randn(subjects.shape, generator=generator), dim=1)
    views = list(map(EmbeddingView, encoder.mean.cpu() + _SUBJECT * subjects + _NOISE * noise))
    path = student.output / "training" / "captions" / f"rehearsed-{count}.json"  # the first stage's serve them all
    texts = teacher.remembered(path, lambda: [group[0]["caption"] for group in teacher.caption(views)])
    return [Example(view, [tuple(text.split())], MODEL_CAPTION_WEIGHT) for view, text in zip(views, texts, strict=True)]

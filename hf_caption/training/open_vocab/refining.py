"""Move each name's embedding a little towards the labelled photos of it.

This comes after training, where a labelled photo would otherwise find its own label too easily. A name moves only by
what its text fails to predict of its photos, which keeps it from drawing in the photos of its neighbours.
"""

import torch
from torch.nn import functional as F

from ...data.features import load_features
from ..student import Student
from .open_vocabulary import NameFinder

_NEAREST = 30  # a photo's label is looked for among this many names
_RIDGE = 0.1


@torch.no_grad()
def refine_names(student: Student) -> None:
    weight, encoder = student.recipe.refine_names, student.model.encoder
    labelled = [pair for pair in zip(student.photos, student.photo_features, strict=True) if pair[0].names]
    if not (weight and labelled and student.model.config.names):
        return
    photos = F.normalize(torch.stack([load_features(path)[0] for _, path in labelled]), dim=1).to(encoder.mean)
    scores = encoder.similarities(photos, encoder.embeddings)
    nearest, finder = (
        scores.topk(min(_NEAREST, scores.shape[1])).indices.tolist(),
        NameFinder(student.model.config.names),
    )
    found = [finder.first_with_label(names, photo.names) for names, (photo, _) in zip(nearest, labelled, strict=True)]
    if not (rows := [row for row, name in enumerate(found) if name is not None]):
        return
    names = torch.tensor([found[row] for row in rows], device=photos.device)

    average = photos[rows].mean(0)
    meanings, looks = (encoder.embeddings - encoder.name_mean)[names], photos[rows] - average
    prior = _RIDGE * torch.eye(len(average), device=photos.device)
    residuals = looks - meanings @ torch.linalg.solve(meanings.T @ meanings + prior, meanings.T @ looks)
    counts = torch.bincount(names, minlength=len(encoder.embeddings))
    moves = weight * torch.zeros_like(encoder.embeddings).index_add(0, names, residuals) / (counts[:, None] + 1)
    encoder.embeddings += moves
    encoder.bonus -= encoder.similarities(average, moves)  # so that the average photo's similarities stay as they were

"""Fit an open vocabulary's verdicts to real photos: which pictures are not photos, and which captions to trust."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from ..data.features import load_features
from ..metrics.truth import holds, invented_objects
from ..models.memory import Memory
from ..models.modeling_base import CaptionModel
from .materials import cached_photos
from .student import Student
from .validation import Validation

logger = logging.getLogger(__name__)

_FALSE_NON_PHOTOS = 0.012  # the share of training photos that may be called something else
_RIGHT_UNREVIEWED = 0.9  # the mean trust of the captions that need no review
_MOST_PHOTOS = 5000
_LEAST_PHOTOS = 20


def _encode(model: CaptionModel, features: Sequence[Path]) -> Memory:
    return model.encode(image_features=torch.stack([load_features(path) for path in features]))


@torch.no_grad()
def fit_judge(student: Student, validation: Validation) -> dict[str, float]:
    """Set the judge's thresholds and weights, and return how it does on the validation photos."""
    model = student.model.eval()
    if model.judge is None:
        return {}
    photos = student.photo_features or student.features  # those without captions are the more varied
    candidates = _encode(model, photos[:: 1 + len(photos) // _MOST_PHOTOS]).candidates
    assert candidates is not None
    margins, _ = model.judge.non_photo_margin(candidates, model.encoder)
    model.judge.non_photo_above.copy_(margins.quantile(1 - _FALSE_NON_PHOTOS))

    features, is_right = _checks(student, validation)
    if len(features) < _LEAST_PHOTOS:
        logger.warning(f"With under {_LEAST_PHOTOS} validation photos, trust is not fitted: all captions need review.")
        return {}
    memory = _encode(model, features)
    decoded = model.caption(memory, model.check_arguments())
    assert memory.candidates is not None
    clues = model.judge.clues(decoded.sequences, decoded.sequences_scores, memory.candidates)
    texts = map(model.encoder.lexicon.text, decoded.sequences.tolist())
    right = clues.new_tensor([check(text) for check, text in zip(is_right, texts, strict=True)])
    model.judge.trust_weights.copy_(_logistic_regression(clues, right))

    trust, order = model.judge.trust(clues).sort(descending=True)
    expected_right = trust.cumsum(0) / torch.arange(1, len(trust) + 1, device=trust.device)
    if not (count := int((expected_right >= _RIGHT_UNREVIEWED).sum())):
        return {}
    model.judge.review_below.copy_(trust[count - 1])
    return {"unreviewed": 100 * count / len(trust), "right_of_unreviewed": 100 * right[order[:count]].mean().item()}


def _checks(student: Student, validation: Validation) -> tuple[list[Path], list[Callable[[str], bool]]]:
    """Photos that the model has not learned from, each with a test of whether a caption of it is right.

    A caption is right if it gives a labelled photo's kind. Failing labels, it is right if it invents no object.
    """
    photos, features = cached_photos(student.materials.held_out_photos, student.cache)
    if photos := validation.photos + photos:
        return validation.photo_features + features, [partial(holds, names=p.names + p.kinds) for p in photos]
    features = [path for split in validation.splits.values() for path in split.features]
    references = [group for split in validation.splits.values() for group in split.captions]
    return features[:_MOST_PHOTOS], [partial(_invents_nothing, group) for group in references[:_MOST_PHOTOS]]


def _invents_nothing(references: list[str], caption: str) -> bool:
    return not invented_objects(caption, references)


def _logistic_regression(inputs: Tensor, targets: Tensor) -> Tensor:
    """The weights and then the bias, by Newton's method, with a light pull towards zero."""
    inputs = F.pad(inputs, (0, 1), value=1.0)
    weights, prior = inputs.new_zeros(inputs.shape[1]), 0.1 * torch.eye(inputs.shape[1], device=inputs.device)
    for _ in range(25):
        probabilities = (inputs @ weights).sigmoid()
        gradient = inputs.T @ (probabilities - targets) + prior @ weights
        hessian = inputs.T @ (inputs * (probabilities * (1 - probabilities))[:, None]) + prior
        weights -= torch.linalg.solve(hessian, gradient)
    return weights

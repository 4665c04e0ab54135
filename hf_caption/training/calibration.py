"""Fit an open vocabulary's verdicts to real photos: which pictures are not photos, and which captions to trust."""

import logging
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from ..data.features import load_features
from ..metrics.truth import holds, invented_objects
from ..models.memory import Memory
from ..models.modeling_base import CaptionModel
from .student import Student
from .validation import Validation

logger = logging.getLogger(__name__)

_FALSE_NON_PHOTOS = 0.012  # the share of training photos that may be called something else
_RIGHT_UNREVIEWED = 0.93  # the share of the captions that need no review which are right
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

    clues, right, is_labelled = _outcomes(student, validation)
    if len(right) < _LEAST_PHOTOS:
        logger.warning(f"With under {_LEAST_PHOTOS} validation photos, trust is not fitted: all captions need review.")
        return {}
    model.judge.trust_weights.copy_(_logistic_regression(clues, right))
    trust = model.judge.trust(clues)
    if is_labelled.any():  # naming any photo is the harder job, so it sets the bar
        trust, right = trust[is_labelled], right[is_labelled]
    trust, order = trust.sort(descending=True)
    share_right = right[order].cumsum(0) / torch.arange(1, len(order) + 1, device=order.device)
    if not len(passing := (share_right >= _RIGHT_UNREVIEWED).nonzero()):
        return {}
    last = int(passing.max())
    model.judge.review_below.copy_(trust[last])
    return {"unreviewed": 100 * (last + 1) / len(order), "right_of_unreviewed": 100 * share_right[last].item()}


def _outcomes(student: Student, validation: Validation) -> tuple[Tensor, Tensor, Tensor]:
    """For each validation photo: the clues, whether its caption is right, and whether it is a labelled one.

    A caption is right if it gives a labelled photo's kind, or invents no object in a captioned photo.
    """
    model, labelled = student.model, validation.photos
    step = max(1, sum(len(split.features) for split in validation.splits.values()) // max(len(labelled), 300))
    features = [path for split in validation.splits.values() for path in split.features[::step]]
    references = [group for split in validation.splits.values() for group in split.captions[::step]]
    if not (features := validation.photo_features + features):
        return torch.empty(0), torch.empty(0), torch.empty(0)
    memory = _encode(model, features)
    decoded = model.caption(memory, model.check_arguments())
    assert model.judge is not None and memory.candidates is not None
    clues = model.judge.clues(decoded.sequences, decoded.sequences_scores, memory.candidates)
    texts = [model.encoder.lexicon.text(row) for row in decoded.sequences.tolist()]
    right = [holds(text, photo.names + photo.kinds) for text, photo in zip(texts, labelled, strict=False)]
    right += [not invented_objects(*pair) for pair in zip(texts[len(labelled) :], references, strict=True)]
    return clues, clues.new_tensor(right), torch.arange(len(right), device=clues.device) < len(labelled)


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

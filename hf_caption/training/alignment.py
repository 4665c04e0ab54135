"""Fit an inherited encoder to features other than those that it learned from.

An image's features in both forms say far more about how they relate than its captions do, and least squares finds it.
"""

import random
from collections.abc import Sequence
from pathlib import Path

import torch

from ..data.features import load_features
from ..models.parts.layers import FeatureEncoder

_IMAGES = 20_000
_BATCH = 256
_PRIOR = 100  # the present weights count as about this many tokens, so they stand where the images say little


@torch.no_grad()
def align(encoder: FeatureEncoder, source: FeatureEncoder, ours: Sequence[Path], theirs: Sequence[Path]) -> None:
    """Make `encoder` project `ours` as nearly as it can to where `source` projects `theirs`, of the same images."""
    pairs = random.Random(0).sample(list(zip(ours, theirs, strict=True)), min(_IMAGES, len(ours)))

    def standardised(reader: FeatureEncoder, files: Sequence[Path]) -> torch.Tensor:
        return (torch.stack([load_features(path) for path in files]) - reader.mean.cpu()) / reader.scale.cpu()

    for name, tokens in (("project_summary", slice(1)), ("project", slice(1, None))):
        weight, wanted = getattr(encoder, name).weight, getattr(source, name).weight.cpu()
        gram, cross = _PRIOR * torch.eye(weight.shape[1]).double(), _PRIOR * weight.T.cpu().double()
        for start in range(0, len(pairs), _BATCH):
            own, other = zip(*pairs[start : start + _BATCH], strict=True)
            inputs = standardised(encoder, own)[:, tokens].flatten(0, 1)
            gram += inputs.T @ inputs
            cross += inputs.T @ (standardised(source, other)[:, tokens].flatten(0, 1) @ wanted.T)
        weight.copy_(torch.linalg.solve(gram, cross).T)

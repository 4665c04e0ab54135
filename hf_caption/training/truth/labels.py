"""A model's drafts, and their labels where no judge has given any."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from ...core.editor.english import FUNCTION_WORDS
from ...data.features import load_features
from ...data.judged import Judged
from ...metrics.truth import holds
from ...models.base.modeling_base import CaptionModel
from ...models.parts.memory import Memory
from ...models.parts.outputs import Decoded

_BATCH = 100


@torch.no_grad()
def drafts(model: CaptionModel, features: Sequence[Path]) -> Iterator[tuple[Memory, Decoded]]:
    """The model's usual draft of each photo, a batch at a time."""
    options = model.check_arguments()
    for start in range(0, len(features), _BATCH):
        memory = model.encode(image_features=torch.stack(list(map(load_features, features[start : start + _BATCH]))))
        yield memory, model.caption(memory, options)


def from_references(model: CaptionModel, photos: Sequence[tuple[Path, Sequence[str]]]) -> list[Judged]:
    """Where nobody has judged the drafts, a word counts as true if a reference holds it. That understates the truth."""
    lexicon, judged = model.encoder.lexicon, []
    rows = (row for _, decoded in drafts(model, [path for path, _ in photos]) for row in decoded.rows())
    for (path, references), row in zip(photos, rows, strict=True):
        text = " . ".join(references)
        words = [
            (word, word in FUNCTION_WORDS or holds(text, [word])) for word in lexicon.text(row["sequences"]).split()
        ]
        keywords = lexicon.keywords(row["keywords"], len(row["keywords"]))
        judged.append(Judged(path, words, {name: holds(text, [name]) for name in keywords}))
    return judged

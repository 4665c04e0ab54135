"""Labelled photos with captions that name their subject, and variants of them that show a similar subject.

Whoever writes "a brown bird" for a bulbul is right, but a model that learns only from such captions stops using names.
The variants keep it from learning each photo's name by heart: it has to copy the name that it is offered.
"""

import random

import torch
from torch import Tensor
from torch.nn import functional as F

from ...core.editor.english import COLOURS, FUNCTION_WORDS, NUMBERS, ROLES
from ...data.features import load_features
from ...data.trees import Caption
from ...metrics.truth import holds
from ..examples import EmbeddingView, Example
from ..open_vocab.open_vocabulary import NameFinder
from ..student import Student
from ..teacher import Teacher

_SUBJECT_WITHIN = 7  # a subject's noun is among a caption's first words
_SIMILAR = 6  # a variant has one of this many names nearest to the label


@torch.no_grad()
def examples(stage: str, student: Student, teacher: Teacher) -> list[Example]:
    """`named_passes` examples a photo: the first with its own label, and the others with similar names."""
    if not (passes := student.recipe.stages[stage].named_passes):
        return []
    captions, chance = dict(zip(student.features, student.captions, strict=True)), random.Random(student.recipe.seed)
    finder, found = NameFinder(student.model.config.names or ()), []
    encoder = student.model.encoder
    embeddings = encoder.embeddings.cpu()
    directions = F.normalize(embeddings - encoder.name_mean.cpu(), dim=1)
    for photo, path in zip(student.photos, student.photo_features, strict=True):
        if not photo.names or not captions.get(path):
            continue
        embedding = F.normalize(load_features(path)[0], dim=0)
        scores = (encoder.similarities(embedding.to(encoder.mean), encoder.embeddings) + encoder.bonus).cpu()
        name = finder.first_with_label(scores.topk(student.model.config.num_names).indices.tolist(), photo.names)
        if name is None or not (caption := _with_name(captions[path][0], name, photo.kinds, finder)):
            continue
        found.append(Example(EmbeddingView(embedding), [caption]))
        nearest = (directions @ directions[name]).topk(min(1 + _SIMILAR, len(directions))).indices[1:].tolist()
        alike = [each for each in nearest if _can_stand_in(finder.forms[each], finder.forms[name])]
        for other in chance.sample(alike, min(passes - 1, len(alike))):
            variant = _exchanged(embedding, embeddings[other] - embeddings[name], scores[name] - scores[other])
            found.append(Example(EmbeddingView(variant), [finder.replace(caption, name, other)]))
    return found


def _can_stand_in(forms: tuple[Caption, ...], others: tuple[Caption, ...]) -> bool:
    return bool(forms[1]) == bool(others[1]) and forms[0][-1] not in ROLES


def _exchanged(embedding: Tensor, towards: Tensor, lead: Tensor) -> Tensor:
    """The embedding, mirrored so that of two names, the one that was behind by `lead` is ahead by as much."""
    return embedding + towards * 2 * lead / towards.square().sum().clamp(min=1e-6)


def _with_name(caption: Caption, name: int, kinds: list[str], finder: NameFinder) -> Caption | None:
    if any(found == name for _, found, _ in finder.find(caption)):
        return caption
    return _renamed(caption, finder.forms[name], [*kinds, finder.forms[name][0][-1]])


def _renamed(caption: Caption, forms: tuple[Caption, ...], kinds: list[str]) -> Caption | None:
    """The name takes the place of the kind and of its modifiers, but for a number, and colours if it has none."""
    for end, word in enumerate(caption[:_SUBJECT_WITHIN], 1):
        if holds(word, kinds) and (end == len(caption) or not holds(caption[end], kinds)):
            name = forms[word not in kinds and bool(forms[1])]
            start = max((at + 1 for at in range(end) if caption[at] in FUNCTION_WORDS - {"and"}), default=0)
            kept = NUMBERS.keys() | (COLOURS | {"and"} if COLOURS.isdisjoint(name) else set())
            modifiers = [each for each in caption[start : end - 1] if each in kept]
            return (
                None
                if "and" in modifiers[:1] + modifiers[-1:]
                else (*caption[:start], *modifiers, *name, *caption[end:])
            )
    return None

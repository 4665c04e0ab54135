"""Captions without photos. Each image is imagined from its captions.

Most names are in no caption at all. So a caption's subject can be swapped for a name near it, which teaches the
model to copy any name.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence

from ...data.trees import Caption
from ..examples import Example
from ..open_vocab.imagining import Imagined, Imaginer
from ..student import Student
from ..teacher import Teacher

_PEOPLE = frozenset("man woman boy girl child baby toddler person couple family crowd hand".split())
_SUBJECT_WITHIN = 7  # a subject begins among a caption's first words
_NEAR_SUBJECTS = 4  # a name stands in for one of this many subjects

Group = Sequence[Caption]


def examples(stage: str, student: Student, teacher: Teacher) -> list[Example]:
    settings = student.recipe.stages[stage]
    if not settings.reads_texts:
        return []
    generator = random.Random(f"{student.recipe.seed} {stage} texts")
    files, imaginer = _learnable(student), student.imaginer
    groups = [group for file in files for group in file]
    swapper = _Swapper(files, imaginer) if settings.swapped_texts or settings.teacher_swapped_texts else None

    def imagined(share: float, swapped_share: float) -> tuple[list[Imagined], list[Group]]:
        count = round(share * len(groups))
        plain = groups * (count // len(groups)) + generator.sample(groups, count % len(groups))
        swapped, subjects = swapper.draw(round(swapped_share * len(groups)), generator) if swapper else ([], [])
        return imaginer.imagine(plain, generator) + imaginer.imagine(swapped, generator, subjects), plain + swapped

    found = list(map(Example, *imagined(settings.texts, settings.swapped_texts)))
    views, _ = imagined(settings.teacher_texts, settings.teacher_swapped_texts)
    if views:
        path = student.output / "training" / "captions" / f"{stage}-{len(views)}-texts.json"
        texts = teacher.remembered(path, lambda: [group[0]["caption"] for group in teacher.caption(views)])
        found += [Example(view, [tuple(text.split())]) for view, text in zip(views, texts, strict=True)]
    return found


def _learnable(student: Student) -> list[list[Group]]:
    """Each file's images, with the captions that the model could write."""
    config = student.model.config
    known = frozenset(config.vocabulary or ())

    def can_write(caption: Caption) -> bool:
        return len(caption) <= config.max_words and known.issuperset(caption)

    files = ([list(filter(can_write, group)) for group in file] for file in student.materials.texts.values())
    return [[group for group in file if group] for file in files]


class _Swapper:
    def __init__(self, files: list[list[Group]], imaginer: Imaginer) -> None:
        self.finder = imaginer.finder
        self.groups: dict[int, dict[int, list[Group]]] = defaultdict(lambda: defaultdict(list))  # by subject and file
        for number, file in enumerate(files):
            for group in file:
                if (subject := self._subject(group)) is not None:
                    self.groups[subject][number].append(group)

        # A subject needs a few images, or all the names near it would get the same sentences.
        sizes = {subject: sum(map(len, by_file.values())) for subject, by_file in self.groups.items()}
        subjects = [subject for subject, size in sizes.items() if size >= 4] or list(sizes)
        likeness = imaginer.directions @ imaginer.directions[subjects].T
        has_plural = [bool(plural) for _, plural in self.finder.forms]
        self.nearest: dict[int, list[int]] = {}
        for name, order in enumerate(likeness.argsort(1, descending=True)[:, :30].tolist()):
            alike = [subjects[place] for place in order if has_plural[subjects[place]] == has_plural[name]]
            if alike and self.finder.forms[name][0][-1] not in _PEOPLE:
                self.nearest[name] = alike[:_NEAR_SUBJECTS]

    def _first_name(self, caption: Caption) -> int | None:
        start, name, _ = next(self.finder.find(caption), (_SUBJECT_WITHIN, None, 0))
        return name if start < _SUBJECT_WITHIN else None

    def _subject(self, group: Group) -> int | None:
        """The name that half of an image's captions begin with, unless it is a person."""
        name, count = Counter(map(self._first_name, group)).most_common(1)[0]
        if name is None or 2 * count < len(group) or self.finder.forms[name][0][-1] in _PEOPLE:
            return None
        return name

    def draw(self, count: int, generator: random.Random) -> tuple[list[Group], list[int]]:
        """Images with a new subject, and those subjects. Every name is as likely, and so is every file."""
        names = generator.choices(list(self.nearest), k=count) if self.nearest else []
        swapped: list[Group] = []
        for name in names:
            nearest = self.nearest[name]
            subject = generator.choices(nearest, [0.5**rank for rank in range(len(nearest))])[0]
            group = generator.choice(generator.choice(list(self.groups[subject].values())))
            swapped.append(
                [self.finder.replace(each, subject, name) for each in group if self._first_name(each) == subject]
            )
        return swapped, names

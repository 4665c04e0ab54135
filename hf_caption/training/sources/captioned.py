"""Photos with the captions that people wrote for them."""

from ..examples import Example, PhotoView
from ..student import Student
from ..teacher import Teacher


def examples(stage: str, student: Student, teacher: Teacher) -> list[Example]:
    pairs = zip(student.features, student.captions, strict=True)
    once = [Example(PhotoView(path), captions) for path, captions in pairs if captions]
    return once * student.recipe.stages[stage].human_passes

"""The sources of training examples, a file each. A source gives what a stage's settings ask of it, or nothing."""

from ..examples import Example
from ..student import Student
from ..teacher import Teacher
from . import captioned, distilled, lengths, named, rehearsed, texts, uncaptioned

SOURCES = (captioned, distilled, lengths, named, rehearsed, texts, uncaptioned)


def stage_examples(stage: str, student: Student, teacher: Teacher) -> list[Example]:
    return [example for source in SOURCES for example in source.examples(stage, student, teacher)]

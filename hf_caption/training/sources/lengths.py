"""The teacher's captions made unusually long or short, so that `length` gives sentences at both ends of its range."""

import random
from itertools import accumulate

from ...core.chunks import rough_boxes
from ...data.trees import Caption
from ...metrics.fluency import dangles
from ..examples import Example, PhotoView
from ..student import Student
from ..teacher import Teacher

_LONG = (0.5, 0.6, 0.7, 0.8, 0.87)  # the least lengths, as shares of the model's limit


def examples(stage: str, student: Student, teacher: Teacher) -> list[Example]:
    """Of the photos drawn, half get a long caption and half a short one."""
    photos = student.features + student.photo_features
    if not (count := round(student.recipe.stages[stage].other_lengths * len(photos))):
        return []
    generator = random.Random(f"{student.recipe.seed} lengths")
    views = [PhotoView(path) for path in generator.choices(photos, k=count)]
    long, short = views[: count // 2], views[count // 2 :]
    groups = [long[start :: len(_LONG)] for start in range(len(_LONG))]

    def write() -> list[list[str]]:
        captions = []
        for group, share in zip(groups, _LONG, strict=True):
            least = int(share * student.model.config.max_words)
            rows = teacher.caption(group, num_beams=2, min_new_tokens=least, no_repeat_ngram_size=2)
            captions += [row[0]["caption"].split() for row in rows]
        plain = (tuple(row[0]["caption"].split()) for row in teacher.caption(short, num_beams=1))
        return captions + [list(_shortened(caption, generator)) for caption in plain]

    captions = teacher.remembered(student.output / "training" / "captions" / f"lengths-{count}.json", write)
    pairs = zip([view for group in (*groups, short) for view in group], captions, strict=True)
    return [Example(view, [tuple(words)]) for view, words in pairs if not dangles(words)]


def _shortened(caption: Caption, generator: random.Random) -> Caption:
    """The caption less a leading "a close up of", and up to the end of one of its first two noun phrases."""
    caption = caption[4:] if caption[:4] == ("a", "close", "up", "of") and len(caption) > 4 else caption
    boxes = rough_boxes(caption)
    ends = [end for (kind, _), end in zip(boxes, accumulate(size for _, size in boxes), strict=True) if kind == "NP"]
    ends = [end for end in ends if caption[end : end + 1] != ("of",)]
    return caption[: generator.choice(ends[:2])] if ends else caption

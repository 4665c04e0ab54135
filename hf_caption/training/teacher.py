"""The model whose captions a student learns from."""

import json
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from accelerate.utils import broadcast_object_list

from ..evaluation.captioning import caption_features
from ..files import write_text
from ..hub.bundled import load_model
from ..inference.runtime import use_backend
from .building import ModelAndProcessor
from .examples import View
from .student import Student


class Teacher:
    """It is loaded, or trained, only once it is needed. A student with no teacher is its own."""

    def __init__(self, student: Student, name: Callable[[], str]) -> None:
        self._student, self._name = student, name

    def _load(self, name: str) -> ModelAndProcessor:
        loaded = load_model(name, self._student.accelerator.device)
        use_backend(*loaded, self._student.recipe.backend)
        return loaded

    @cached_property
    def reader(self) -> ModelAndProcessor:
        student = self._student
        return (student.model, student.processor) if student.recipe.teacher is None else self._load(self._name())

    def starting_point(self) -> ModelAndProcessor | None:
        """The model whose weights the student starts from."""
        name = self._student.recipe.start_from
        return None if name is None else self.reader if name == "teacher" else self._load(name)

    def caption(self, views: Sequence[View], **arguments: Any) -> list[list[dict[str, Any]]]:
        """Each view's captions. The arguments go to `generate`."""
        model, processor = self.reader
        arguments = {"detail": "full"} | arguments if model.config.truth_head else arguments
        with self._student.accelerator.autocast():
            return caption_features(model.eval(), processor, views, lambda view: view.load(), **arguments)

    def remembered(self, path: Path, write: Callable[[], Any]) -> Any:
        """What `write` returns, which is stored at `path` so that it is never made twice."""
        if broadcast_object_list([path.exists()])[0]:
            return json.loads(path.read_text(encoding="utf-8"))
        found = write()
        if self._student.accelerator.is_main_process:
            write_text(path, json.dumps(found))
        return found

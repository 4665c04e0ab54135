"""What a run asks of an output."""

import errno
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from ..batching import Row


@dataclass(frozen=True)
class Run:
    """`settings` holds all that sways the captions or their columns. The process is number `rank` of `processes`.

    With `mix`, new rows may join those of other settings. `replaces` is given where stored rows are applied and no
    model runs. Given an image, the text that an output holds for it and that output's path, it says if that text goes.
    """

    settings: dict[str, Any]
    overwrite: bool = False
    rank: int = 0
    processes: int = 1
    mix: bool = False
    replaces: Callable[[str, str, str], bool] | None = None


class Output(ABC):
    """A run enters `opened`, calls `take_up` once, and then gives `write` the rows of the images that were left."""

    def opened(self) -> AbstractContextManager[object]:
        return nullcontext()

    @abstractmethod
    def take_up(self, names: list[str]) -> tuple[list[str], list[Row]]:
        """The images that are still to do, and error rows for those that will not be done."""

    def corrections(self) -> dict[str, Row]:
        """After `take_up`: the rows that a person accepted or wrote, by image. They stand in for the model's."""
        return {}

    def would_change(self, row: Row) -> bool:
        """Whether writing this row, of an image that was left, would change a file."""
        return True

    @abstractmethod
    def write(self, rows: Sequence[Row]) -> None:
        """Keep a batch's rows. A row that cannot be kept gains an `error`."""


def note_failure(row: Row, path: str, error: OSError) -> None:
    """A file that cannot be written spoils one row. A full disk ends the run, since it would spoil them all."""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        raise error
    row["error"] = f"Cannot write {path}: {error.strerror or error}."

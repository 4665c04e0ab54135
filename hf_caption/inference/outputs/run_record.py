"""The hidden folder beside an output: its locks, and the settings and working folder of the run that began it."""

import hashlib
import json
import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ...core.errors import InputError
from ...files import write_text, writing
from .base import Run

logger = logging.getLogger(__name__)

_ARITHMETIC = ("backend", "dtype")  # these change a caption only now and then, so a run may go on with others
_CAUSES = {"model": "another model, another version of it or other names", "without": "other words to leave out"}


def _settings(run: Run) -> dict[str, Any]:
    return json.loads(json.dumps(run.settings, default=repr))


class RunRecord:
    def __init__(self, output: Path) -> None:
        self.output = output
        real = output.resolve()
        name = os.fsencode(real.name)
        short_name = real.name if len(name) < 250 else hashlib.sha256(name).hexdigest()
        self.folder = real.with_name(f".{short_name}.run")
        self.turn = FileLock(self.folder / "turn.lock")
        self._path = self.folder / "settings.json"

    @contextmanager
    def sole_run(self, run: Run) -> Iterator[None]:
        """Keep other runs out, whatever their number of processes."""
        ending = f"-of-{run.processes}.lock"
        with writing(self.output):
            self.folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            try:
                with self.turn:
                    for other in self.folder.glob("*-of-*.lock"):
                        if not other.name.endswith(ending):
                            with FileLock(other, timeout=0):
                                pass
                    own = self.folder / f"{run.rank}{ending}"
                    stack.enter_context(FileLock(own, timeout=0, thread_local=False))
            except Timeout:
                raise InputError(f"Another run is writing {self.output}: wait for it, or choose another.") from None
            yield

    def _load(self) -> dict[str, Any] | None:
        try:
            stored = json.loads(self._path.read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        return stored if isinstance(stored, dict) and {"settings", "working_folder", "beside"} <= set(stored) else None

    def settings(self) -> dict[str, Any]:
        """Those of the last run that added rows, as far as they are known."""
        return (self._load() or {}).get("settings", {})

    def save(self, run: Run, working_folder: str) -> None:
        record = {"settings": _settings(run), "working_folder": working_folder, "beside": str(self.folder.parent)}
        if record != self._load():
            write_text(self._path, json.dumps(record, indent=1) + "\n")

    def check(self, run: Run, adding: bool) -> None:
        """Refuse to take up rows that other settings gave."""
        record = self._load()
        if record is None:
            if adding:
                logger.warning(f"The model and settings that began {self.output} are unknown: these may differ.")
            return
        old, new = record["settings"], _settings(run)
        changed = [key for key in sorted(old.keys() | new.keys()) if old.get(key) != new.get(key)]
        causes = [_CAUSES.get(key) or f"{key}={old.get(key)!r}, not {new.get(key)!r}" for key in changed]
        message = f"{self.output} was written with {'; '.join(causes)}."
        if set(changed) - set(_ARITHMETIC) and not run.mix:
            raise InputError(f"{message} Pass --mix to keep its rows and add the rest, or --overwrite to redo them.")
        if changed and adding:
            logger.warning(f"{message} The new captions may be worded otherwise.")

    def working_folder(self, stored_name: str | None, images: Iterable[str]) -> str:
        """Where the output's relative names start from, given one of them and the addresses of this run's images."""
        if stored_name is None:
            return os.getcwd()
        record = self._load()
        if record is None:  # this folder, the output's, or else one under which an image has that name
            tail = os.sep + os.path.normpath(stored_name)
            folders = [os.getcwd(), str(self.folder.parent)]
            folders += [image.removesuffix(tail) for image in images if image.endswith(tail)]
        else:
            folders = [record["working_folder"]]
            if record["beside"] != str(self.folder.parent):  # the output was moved, perhaps with its images
                way_back = os.path.relpath(record["working_folder"], record["beside"])
                folders.insert(0, os.path.normpath(self.folder.parent / way_back))
        return next((each for each in folders if _lies_in(each, stored_name)), folders[0])


def _lies_in(folder: str, name: str) -> bool:
    """Whether the image is there, or else the shard that holds it."""
    return any(os.path.isfile(folder / each) for each in (Path(name), *Path(name).parents))

"""The `metadata.jsonl` that `datasets.load_dataset("imagefolder", ...)` reads: `file_name` and `text` an image."""

import json
import logging
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ...files import atomically, is_unicode
from ...models.errors import InputError
from ..captioner import Row
from .base import Output, Run
from .json_lines import JsonLines

logger = logging.getLogger(__name__)

_METADATA = "metadata.jsonl"
# `datasets` takes a file or folder for a split if one of these words stands apart in its name.
_SPLIT = re.compile(r"(^|[-._ 0-9])(train|training|validation|valid|dev|val|test|testing|eval|evaluation)([-._ 0-9]|$)")


class ImageFolder(Output):
    """One file in the folder, but for sub-folders that have their own or are splits, where `datasets` looks instead."""

    def __init__(self, folder: Path, run: Run, all_names: list[str]) -> None:
        self.folder = folder
        self._homes = {parent: self._home(parent) for parent in {Path(name).parent for name in all_names}}
        self._files = {home: _Metadata(home / _METADATA, run) for home in sorted(set(self._homes.values()))}
        self._warn_of_stray_splits(all_names)

    def _warn_of_stray_splits(self, names: list[str]) -> None:
        splits = [home for home in self._files if _SPLIT.search(home.name) and home != self.folder]
        if splits and self.folder not in self._files:
            return
        stray = splits[0] if splits else next((name for name in names if _SPLIT.search(Path(name).name)), None)
        if stray is not None:
            remedy = f"pass data_files={str(self.folder / '**')!r} in the place of data_dir"
            logger.warning(f"datasets takes {stray} for a split, and leaves out other images: {remedy}.")

    def _home(self, parent: Path) -> Path:
        """The folder whose file lists the images in `parent`."""
        home = here = self.folder
        is_in_split = False
        for part in ("", *parent.relative_to(self.folder).parts):
            here = here / part
            for other in (here / "metadata.csv", here / "metadata.parquet"):
                if other.exists():
                    raise InputError(f"datasets cannot read a {_METADATA} together with {other}: move that away.")
            starts_split = not is_in_split and bool(_SPLIT.search(part))
            if starts_split or (here / _METADATA).exists():
                home = here
            is_in_split |= starts_split
        return home

    def _file(self, name: str) -> "_Metadata":
        return self._files[self._homes[Path(name).parent]]

    @contextmanager
    def opened(self) -> Iterator[None]:
        with ExitStack() as stack:
            for file in self._files.values():
                stack.enter_context(file.opened())
            yield

    def take_up(self, names: list[str]) -> tuple[list[str], list[Row]]:
        shares, errors = defaultdict(list), []
        for name in names:
            path = Path(name).relative_to(self.folder).as_posix()
            if is_unicode(path) and "\\" not in path:
                shares[self._file(name)].append(name)
            else:
                errors.append({"image": name, "error": f"datasets cannot open a file named {name}: rename it."})
        return [name for file, share in shares.items() for name in file.take_up(share)[0]], errors

    def write(self, rows: Sequence[Row]) -> None:
        for row in rows:
            if "caption" in row:
                self._file(row["image"]).write([row])


class _Metadata(JsonLines):
    """An image with no row gets one. A row that is there keeps its other fields, and is completed when the run ends."""

    name_key = "file_name"

    def __init__(self, path: Path, run: Run) -> None:
        super().__init__(path, run)
        self._listed: set[str] = set()
        self._updates: dict[str, Row] = {}

    def is_ours(self, row: Row) -> bool:
        return True

    def refusal(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {cause}. Mend it, or move the file away.")

    @contextmanager
    def opened(self) -> Iterator[None]:
        with super().opened():
            try:
                yield
            finally:
                if self._updates:
                    self._rewrite()

    def _file_name(self, name: str) -> str:
        return Path(name).relative_to(self.path.parent).as_posix()

    def take_up(self, names: list[str]) -> tuple[list[str], list[Row]]:
        done = set()
        with self.record.turn:
            self.learn_encoding(names)
            for row in self.stored_rows():
                self._listed.add(_plain(row))
                if row.get("text") and not self.run.overwrite:
                    done.add(_plain(row))
            left = [name for name in names if self._file_name(name) not in done]
            if done:
                self.record.check(adding=bool(left))
            if left:
                self.record.save(os.getcwd())
        return left, []

    def write(self, rows: Sequence[Row]) -> None:
        for row in rows:
            name = self._file_name(row["image"])
            fields = {"text" if key == "caption" else key: value for key, value in row.items() if key != "image"}
            if name in self._listed:
                self._updates[name] = fields
            else:
                self.add([{"file_name": name} | fields])

    def _rewrite(self) -> None:
        real = self.path.resolve()
        with self.record.turn, atomically(real, sync=True) as scratch:
            self.check_rows()
            with scratch.open("w", encoding=self.encoding, errors="surrogateescape", newline="") as file:
                file.writelines(map(self._completed, self.lines()))
            shutil.copymode(real, scratch)

    def _completed(self, line: str) -> str:
        row = json.loads(line) if line.strip() else None
        if row is None or _plain(row) not in self._updates:
            return line
        new = self._updates[_plain(row)]
        if not self.run.overwrite:
            new = {key: value for key, value in new.items() if row.get(key) in (None, "")}
        return self.format(row | new)


def _plain(row: Row) -> str:
    return os.path.normpath(row["file_name"]).replace("\\", "/")

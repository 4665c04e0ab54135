"""The `metadata.jsonl` that `datasets.load_dataset("imagefolder", ...)` reads: `file_name` and `text` an image."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ...core.errors import InputError
from ...files import is_unicode, walk
from ..batching import Row
from .base import Output, Run
from .imagefolder_file import MetadataFile, typed_first

logger = logging.getLogger(__name__)

_METADATA = "metadata.jsonl"
# `datasets` takes a file or folder for a split if one of these words stands apart in its name.
_SPLIT = re.compile(r"(^|[-._ 0-9])(train|training|validation|valid|dev|val|test|testing|eval|evaluation)([-._ 0-9]|$)")


class ImageFolder(Output):
    """One file in the folder, but for sub-folders that have their own or are splits, where `datasets` looks instead."""

    def __init__(self, folder: Path, run: Run, all_names: list[str]) -> None:
        self.folder = folder
        self._homes = {parent: self._home(parent) for parent in {Path(name).parent for name in all_names}}
        homes = {Path(parent) for parent, names in walk(folder, lambda *_: None) if _METADATA in names}
        self._files = {home: MetadataFile(home / _METADATA, run) for home in sorted({*homes, *self._homes.values()})}
        self._has_labels = self._is_a_folder_a_class()
        self._warn_of_stray_splits(all_names)

    def _is_a_folder_a_class(self) -> bool:
        """`datasets` labels images by their folders only while there is no metadata, so the rows must say it."""
        first_rows = {home: row for home, each in self._files.items() if (row := next(each.file.rows(), None))}
        if first_rows:
            return all(row.get("label") == _label(home / row["file_name"]) for home, row in first_rows.items())
        depths = {len(parent.parts) for parent in self._homes}
        return len(depths) == 1 and len({parent.name for parent in self._homes}) > 1

    def _warn_of_stray_splits(self, names: list[str]) -> None:
        homes = sorted(set(self._homes.values()))
        splits = [home for home in homes if _SPLIT.search(home.name) and home != self.folder]
        if splits and self.folder not in homes:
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

    def _file(self, name: str) -> MetadataFile:
        return self._files[self._homes[Path(name).parent]]

    @contextmanager
    def opened(self) -> Iterator[None]:
        with ExitStack() as stack:
            for file in self._files.values():
                stack.enter_context(file.opened())
            yield
        self._match_columns()

    def take_up(self, names: list[str]) -> tuple[list[str], list[Row]]:
        shares, errors = defaultdict(list), []
        for name in names:
            path = Path(name).relative_to(self.folder).as_posix()
            if is_unicode(path) and "\\" not in path:
                shares[self._file(name)].append(name)
            else:
                errors.append({"image": name, "error": f"Cannot list {name} so that datasets opens it: rename it."})
        return [name for file, share in shares.items() for name in file.take_up(share)], errors

    def would_change(self, row: Row) -> bool:
        return self._file(row["image"]).would_change(row)

    def write(self, rows: Sequence[Row]) -> None:
        shares = defaultdict(list)
        for row in rows:
            if "caption" in row:
                label = {"label": _label(row["image"])} if self._has_labels else {}
                shares[self._file(row["image"])].append(row | label)
        for file, share in shares.items():
            file.write(share)

    def _match_columns(self) -> None:
        examples: Row = {}
        for file in self._files.values():
            examples = typed_first(examples, file.examples())
        for file in self._files.values():
            file.add_columns(examples)


def _label(image: str | Path) -> str:
    return os.path.basename(os.path.dirname(os.path.abspath(image)))

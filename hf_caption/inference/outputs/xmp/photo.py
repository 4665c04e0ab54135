"""One photo with its sidecars: read together, and written one by one."""

import os
from pathlib import Path

from ...batching import Row
from .exiftool import Change, ExifTool, Tags
from .first_sidecar import first_sidecar, is_bare, unhiding
from .record import Metadata
from .rewriting import rewrite_photo, rewrite_sidecar, version_of
from .rule import Plan
from .tags import RECORD


class Photo:
    """Its two sidecars mostly hold the same bytes, and then ExifTool reads and writes only one of them."""

    def __init__(self, tool: ExifTool, name: str, sidecars: list[str]) -> None:
        if not os.path.isfile(name):
            raise OSError("there is no such photo")
        self._tool, self._name, self._sidecars = tool, name, sidecars
        self._versions = {path: version_of(path) for path in (*sidecars, name)}
        contents = {path: Path(path).read_bytes() for path in sidecars if os.path.isfile(path)}
        self._contents = {path: content for path, content in contents.items() if content.strip()}
        paths = {content: path for path, content in self._contents.items()}
        tags = {content: tool.read(path) for content, path in paths.items()}
        self._files = {path: Metadata(tags[content]) for path, content in self._contents.items()}
        self._own = self._files[name] = Metadata(tool.read(name))
        self._rewritten: dict[bytes | None, bytes] = {}
        self.is_marked = False

    def would_change(self, row: Row, target: str, overwrite: bool) -> bool:
        """A change of the record alone counts only where it is a person's acceptance."""
        if target not in self._files:
            return True
        file = self._files[target]
        plan = self._plan(row, file, overwrite)
        return bool(plan.changes or self._repairs(file) or (row.get("reviewed") and not file.record.reviewed))

    def write(self, row: Row, target: str, overwrite: bool) -> None:
        """`target` is the photo or a sidecar. Write those that exist first."""
        if target != self._name:
            self._write_sidecar(row, target, overwrite)
        elif changes := _with_record(self._plan(row, self._own, overwrite), self._own.tags):
            rewrite_photo(self._tool, target, self._versions[target], self._own.tags, changes)

    def _write_sidecar(self, row: Row, path: str, overwrite: bool) -> None:
        """A new sidecar starts as its twin, or it would hide the user's ratings and edits from a program."""
        source = path if path in self._contents else next(iter(self._contents), path)
        before = self._contents.get(source)
        changes: list[Change] = []
        if before in self._rewritten:
            content = self._rewritten[before]
        elif before is None:
            content, tags, changes = first_sidecar(self._own.tags)
            changes += _with_record(self._plan(row, Metadata(tags), overwrite, is_new=True), {})
        else:
            content, file = before, self._files[source]
            changes = self._repairs(file) + _with_record(self._plan(row, file, overwrite), file.tags)
        if source != path == self._sidecars[0] and RECORD not in self._files[source].tags:
            changes += unhiding(self._own.tags, self._files[source].tags)  # darktable has read the photo so far
        if changes or content != self._contents.get(path):
            content = rewrite_sidecar(self._tool, path, self._versions[path], content, list(dict.fromkeys(changes)))
        self._rewritten.setdefault(before, content)

    def _plan(self, row: Row, target: Metadata, overwrite: bool, is_new: bool = False) -> Plan:
        plan = Plan(row, target, list(self._files.values()), overwrite=overwrite, is_new=is_new)
        self.is_marked |= plan.is_marked
        return plan

    def _repairs(self, file: Metadata) -> list[Change]:
        return unhiding(self._own.tags, file.tags) if file is not self._own and is_bare(file.tags) else []


def _with_record(plan: Plan, tags: Tags) -> list[Change]:
    record = plan.record.as_text()
    return [*plan.changes, (f"{RECORD}=", record)] if plan.changes or tags.get(RECORD) != [record] else []

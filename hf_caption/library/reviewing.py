"""An output under review. Each change is in the file before it is answered, and none covers another's."""

import gc
import hashlib
import math
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ..core.errors import InputError
from ..files import PathLike
from ..inference.batching import Row
from ..inference.inputs.listing import Locator
from ..inference.outputs.reading import address, ledger_of, marked, open_output, phrases_of, warn_of_cut_row
from ..inference.outputs.row_file import Record, RowFile

PAGE_ROWS = 48
FILTERS: dict[str, Callable[[Row], object]] = {
    "all": lambda row: True,
    "unreviewed": lambda row: not row.get("reviewed"),
    "marked": lambda row: row.get("review"),
    "reviewed": lambda row: row.get("reviewed"),
    "failed": lambda row: row.get("error"),
}


class ConflictError(InputError):
    """The row is no longer the one that the person saw. `card` shows it as it is now."""

    def __init__(self, card: Row) -> None:
        super().__init__("This row was changed elsewhere, so your change was not saved.")
        self.card = card


@dataclass(slots=True)
class _Entry:
    place: int  # among the file's records
    row: Row  # marked, if it is a person's


def _number(value: object) -> float | None:
    return float(value) if isinstance(value, (int, float)) and -1e9 < value < 1e9 else None


def _doubt_first(row: Row) -> float:
    """Rows with no score come last."""
    score = _number(row.get("trust", row.get("confidence")))
    return math.inf if score is None else score


def _digest(*values: object) -> str:
    return hashlib.blake2s(ascii(values).encode(), digest_size=8).hexdigest()


def _version(row: Row) -> str:
    return _digest(row.get("caption") or "", row.get("keywords") or [], bool(row.get("reviewed")))


class Review:
    """Rows go out as cards, by an `id` that is the same for as long as the image's name is. Threads may share this."""

    def __init__(self, output: PathLike) -> None:
        self.output = output
        self.file = open_output(output)
        self._lock = threading.Lock()
        self._stamp: object = None
        self._undoable: dict[str, dict[str, tuple[Row, str]]] = {}  # each row before a change, and its version after
        self._refresh()
        warn_of_cut_row(self.file)

    def _stamp_now(self) -> object:
        status = self.file.path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns

    def _refresh(self) -> None:
        """Read the file, if a run or an editor has changed it."""
        if (stamp := self._stamp_now()) == self._stamp:
            return
        gc.disable()  # the collector would search the new rows again and again, which doubles the time
        try:
            self._read(open_output(self.output))
        finally:
            gc.enable()
        self._stamp = stamp

    def _read(self, file: RowFile) -> None:
        records, ledger = list(file.records()), ledger_of(file)
        entries: dict[str, _Entry] = {}
        for place, (_, stored) in enumerate(records):
            if stored is not None:
                row, key = marked(stored, ledger), _digest(stored["image"])
                if key not in entries or row.get("reviewed") or not entries[key].row.get("reviewed"):
                    entries[key] = _Entry(place, row)
        self._entries = dict(sorted(entries.items(), key=lambda item: _doubt_first(item[1].row)))
        self.file, self._records, self._ledger = file, records, ledger
        self._locate = Locator(file.working_folder())

    def cards(self, query: str = "", show: str = "all", after: str | None = None) -> Row:
        """A page of the rows that hold every word of `query`, the least trusted first, and counts of all."""
        if show not in FILTERS:
            raise InputError(f"show must be one of {', '.join(FILTERS)}.")
        words, passes = query.casefold().split(), FILTERS[show]
        with self._lock:
            self._refresh()
            found, start = [], 0
            for key, entry in self._entries.items():
                if passes(entry.row) and (not words or _holds(entry.row, words)):
                    found.append(key)
                if key == after:
                    start = len(found)
            cards = [self._card(key) for key in found[start : start + PAGE_ROWS]]
            return {"cards": cards, "found": len(found), "more": start + PAGE_ROWS < len(found)} | self._counts()

    def _counts(self) -> Row:
        reviewed = sum(1 for entry in self._entries.values() if entry.row.get("reviewed"))
        return {"name": self.file.path.name, "total": len(self._entries), "reviewed": reviewed}

    def _card(self, key: str) -> Row:
        row = self._entries[key].row
        card = {"id": key, "version": _version(row), "image": row["image"], "caption": row.get("caption") or ""}
        card |= {"keywords": row.get("keywords") or [], "error": row.get("error"), "trust": _number(row.get("trust"))}
        card["phrases"] = [{"text": each["text"], "trust": _number(each.get("trust"))} for each in phrases_of(row)]
        return card | {"review": bool(row.get("review")), "reviewed": bool(row.get("reviewed"))}

    def image(self, key: str) -> str | None:
        """The path or URL of a card's image."""
        entry = self._entries.get(key)
        return None if entry is None else address(entry.row["image"], self._locate)

    def change(self, key: str, version: str, correct: Callable[[Row], Row]) -> Row:
        """Correct one row, if it is still of the `version` that the person saw."""
        with self._turn():
            if key not in self._entries:
                raise InputError(f"This row is no longer in {self.file.path.name}: load the page again.")
            if _version(self._entries[key].row) != version:
                raise ConflictError(self._card(key))
            return self._save({key: correct(self._entries[key].row)})

    def change_all(self, correct: Callable[[Row], Row | None]) -> Row:
        with self._turn():
            return self._save({key: row for key, entry in self._entries.items() if (row := correct(entry.row))})

    def undo(self, token: str) -> Row:
        """Take back the change that gave this token. A row that has changed again since then stays."""
        with self._turn():
            earlier = self._undoable.get(token, {})
            current = {key: _version(self._entries[key].row) for key in earlier if key in self._entries}
            rows = {key: row for key, (row, version) in earlier.items() if current.get(key) == version}
            if not rows:
                raise InputError("That cannot be undone: the row has changed since, or the page's server was stopped.")
            answer = self._save(rows)
            del self._undoable[token]
            return answer

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with self._lock, self.file.record.turn:
            self._refresh()
            yield

    def _save(self, rows: dict[str, Row]) -> Row:
        token = uuid.uuid4().hex
        if rows:
            earlier = {key: self._entries[key].row for key in rows}
            # An earlier release kept no ledger, and `apply` asks it which .txt files are ours.
            self._ledger.add(row for row in earlier.values() if self._is_missing_from_ledger(row))
            self._stamp = ()  # if the save fails, the file is read again
            lacking = self.file.lacking(["reviewed"])
            records = list(self.file.widened(self._records, lacking) if lacking else self._records)
            for key, row in rows.items():
                place = self._entries[key].place
                records[place] = Record(self.file.format(row, records[place]), row)
            self.file.rewrite(record.text for record in records)
            self._records, self._stamp = records, self._stamp_now()
            for key, row in rows.items():
                self._entries[key].row = row
            self._undoable[token] = {key: (earlier[key], _version(row)) for key, row in rows.items()}
        cards = [self._card(key) for key in list(rows)[:PAGE_ROWS]]
        return {"cards": cards, "changed": len(rows), "undo": token} | self._counts()

    def _is_missing_from_ledger(self, row: Row) -> bool:
        return not row.get("reviewed") and not self._ledger.knows(row["image"])


def _holds(row: Row, words: list[str]) -> bool:
    text = " ".join([row["image"], row.get("caption") or "", *(row.get("keywords") or ())]).casefold()
    return all(word in text for word in words)

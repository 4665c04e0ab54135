"""Rows as JSON Lines."""

import json
from collections.abc import Iterator

from ...files import is_unicode
from ..batching import Row
from .row_file import CutRowError, Record, RowFile


def row_text(row: Row, encoding: str | None = None) -> str:
    """Text stays readable where it can. Other encodings than UTF-8, and names that are not Unicode, need escapes."""
    text = json.dumps(row, ensure_ascii=False)
    is_utf_8 = (encoding or "utf8").lower().replace("-", "").replace("_", "") == "utf8"
    return text if is_utf_8 and is_unicode(text) else json.dumps(row)


class JsonLines(RowFile):
    name_key = "image"

    def format(self, row: Row, old: Record | None = None) -> str:
        return row_text(row, self.encoding) + self.newline

    def parse(self, lines: Iterator[str]) -> Iterator[Record]:
        start = f'{{"{self.name_key}": "'
        for number, line in enumerate(lines, 1):
            if not line.strip():
                yield Record(line)
                continue
            try:
                row = json.loads(line)
            except (ValueError, RecursionError):
                if not line.endswith(("\n", "\r")) and start.startswith(line[: len(start)]):
                    raise CutRowError(line) from None
                raise self.refusal(number, "this is not a line of JSON") from None
            if not isinstance(row, dict) or not isinstance(row.get(self.name_key), str):
                raise self.refusal(number, f'this is not a row with "{self.name_key}"')
            if fault := self.fault(row):
                raise self.refusal(number, fault)
            yield Record(line, row)

    def fault(self, row: Row) -> str | None:
        if "caption" not in row and "error" not in row:
            return "this row has no caption"
        if not isinstance(row.get("caption") or "", str) or not isinstance(row.get("error") or "", str):
            return "a caption or an error must be text"
        keywords = row.get("keywords") or []
        if not isinstance(keywords, list) or not all(isinstance(word, str) for word in keywords):
            return 'keywords must be a list, such as ["dog"]'
        return None

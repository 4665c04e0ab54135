"""Give alt text to the images that lack it in HTML, Markdown and MDX files."""

import sys
from argparse import ArgumentParser
from collections import Counter
from typing import Any

from ..files import writing
from .common.shared import add_captioner_flags

_LEFT = ("review", "remote", "no file", "unreadable")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a page, or a folder to search")
    parser.add_argument("--write", action="store_true", help="edit the pages, and print no diff")
    parser.add_argument("--check", action="store_true", help="exit with 1 if an image has no alt text; no model runs")
    parser.add_argument(
        "--root", action="append", default=[], metavar="DIR", help="a folder that the site serves as /; repeatable"
    )
    parser.add_argument(
        "--output", metavar="FILE", help="add doubtful captions to this .jsonl or .csv, and use those reviewed in it"
    )
    add_captioner_flags(parser)


def run(write: bool, check: bool, output: str | None, **arguments: Any) -> int:
    from ..library.alt_text import alt

    report = alt(write=write, check=check, output=output, **arguments)
    if not write:
        with writing("standard output"):  # as bytes, so that line ends stay as they are
            sys.stdout.buffer.write(report.diff.encode(errors="surrogateescape"))

    notes = [
        f"{row['page']}:{row['line']}: no alt text" + (f": {row['reason']}" if "reason" in row else "")
        for row in report.rows
        if row["status"] != "filled" and (check or row["status"] != "remote")
    ]
    notes += [f"hf-caption: error: {error}" for error in report.errors]
    counts = Counter(row["status"] for row in report.rows)
    parts = [f"Images with no alt text: {len(report.rows):,}"]
    parts += [] if check else [f"{'Written' if write else 'In the diff, for --write'}: {counts['filled']:,}"]
    parts += [f"{status.capitalize()}: {counts[status]:,}" for status in _LEFT if counts[status]]
    notes.append(". ".join(parts) + ".")
    if counts["review"] and output:
        notes.append(f"Run `hf-caption review {output}`, and then this command again.")
    elif counts["review"]:
        notes.append("To review the doubtful captions, add --output alt.jsonl.")
    print(*notes, sep="\n", file=sys.stderr)
    return int(bool(report.errors or counts["unreadable"] or (check and report.rows)))

"""The `alt` command's work: from pages to their gaps, from gaps to captions, and back into the pages."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...files import PathLike
from ...inference.batching import Row
from .addresses import NoFileError, RemoteError, default_roots, find_file
from .html_images import Gap
from .pages import Page, list_pages
from .wording import as_sentence, describe, is_doubtful


@dataclass
class Report:
    """What `alt` found.

    Attributes:
        rows: One for each image with no alt text: its `page`, `line` and `status`, and where they are known, its
            file as `image`, its `alt` text, and the `reason` that it got none. The status is "filled", "review",
            "remote", "no file", "unreadable", or "missing" under `check` and in a page that could not be written.
        diff: The edits, as a unified diff.
        errors: A message for each page that could not be read or written.
    """

    rows: list[Row] = field(default_factory=list)
    diff: str = ""
    errors: list[str] = field(default_factory=list)


def alt(
    paths: PathLike | Sequence[PathLike],
    *,
    root: PathLike | Sequence[PathLike] = (),
    write: bool = False,
    check: bool = False,
    output: PathLike | None = None,
    **options: Any,
) -> Report:
    """Caption the images that have no alt text in HTML, Markdown and MDX files.

    Args:
        paths: Pages, or folders to search.
        root: The folder or folders from which an address such as /images/a.png is served.
        write: Edit the pages. Only their alt texts change.
        check: Only list the images. No model is loaded.
        output: A .jsonl or .csv file. Doubtful captions are added to it, and those reviewed in it are used.
        options: For `caption`, such as `model` and `names`.
    """
    if write and check:
        raise InputError("--check changes nothing: leave out either it or --write.")
    roots = [Path(each) for each in _as_list(root)]
    if wrong := next((each for each in roots if not each.is_dir()), None):
        raise InputError(f"--root must be a folder, unlike {wrong}.")

    report = Report()
    found: list[tuple[Page, Gap, Row]] = []
    for path, folder in list_pages(_as_list(paths)).items():
        try:
            page = Page(path)
        except (InputError, OSError) as error:
            report.errors.append(str(error))
        else:
            found += [(page, gap, _located(page, gap, roots or default_roots(folder))) for gap in page.gaps]
    report.rows = [row for *_, row in found]
    if check:
        return report

    captions = describe(list(dict.fromkeys(row["image"] for row in report.rows if "image" in row)), output, options)
    for page, gap, row in found:
        if "image" in row:
            row |= _verdict(captions[row["image"]])
        if row["status"] == "filled":
            page.texts[gap.start] = row["alt"]
    for page in dict.fromkeys(page for page, *_ in found if page.texts):
        try:
            if write:
                page.write()
            report.diff += page.diff()
        except (InputError, OSError) as error:
            report.errors.append(str(error))
            page.texts.clear()
    for page, _, row in found:
        if row["status"] == "filled" and not page.texts:
            row |= {"status": "missing", "reason": "its page could not be written"}
    return report


def _as_list(paths: PathLike | Sequence[PathLike]) -> list[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def _located(page: Page, gap: Gap, roots: list[Path]) -> Row:
    row = {"page": str(page.path), "line": page.line_of(gap)}
    try:
        return row | {"status": "missing", "image": find_file(page, gap, roots)}
    except NoFileError as error:
        return row | {"status": "remote" if isinstance(error, RemoteError) else "no file", "reason": str(error)}


def _verdict(captioned: Row) -> Row:
    if not (captioned.get("caption") or "").strip():
        if captioned.get("error"):
            return {"status": "unreadable", "reason": captioned["error"]}
        return {"status": "review", "reason": "its caption is empty"}
    text = as_sentence(captioned["caption"])
    if is_doubtful(captioned):
        return {"status": "review", "alt": text, "reason": f"its caption needs review: {text}"}
    return {"status": "filled", "alt": text}

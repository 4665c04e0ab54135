"""Write an output's rows, as corrected, to photo metadata, .txt files or an image folder. No model runs."""

import logging
import os
from contextlib import ExitStack
from pathlib import Path

from tqdm import tqdm

from ..core.errors import InputError
from ..files import PathLike, walk_files
from ..inference.batching import Row
from ..inference.inputs.listing import Locator, is_image_name
from ..inference.outputs import Destinations, ImageFolder, Output, Run, Sidecars, Xmp
from ..inference.outputs.ledger import Ledger, captions_of
from ..inference.outputs.reading import address, ledger_of, marked, open_output, warn_of_cut_row

logger = logging.getLogger(__name__)


def apply(
    output: PathLike,
    *,
    xmp: str | None = None,
    sidecars: bool = False,
    imagefolder: bool | PathLike = False,
    overwrite: bool = False,
    dry_run: bool = False,
) -> list[Row]:
    """Give `{"image", "caption", "to"}` for each image whose files changed, with an `error` where one could not.

    Only text that we wrote is replaced, so applying the same rows again changes nothing.

    Args:
        output: A .jsonl or .csv file that `caption` wrote.
        xmp: Write the caption and keywords as photo metadata: "sidecar" or "embed".
        sidecars: Write a .txt beside each image.
        imagefolder: Write a metadata.jsonl in this folder or, if True, in the one that holds the images.
        overwrite: Also replace the text of a .txt or a metadata.jsonl that we did not write.
        dry_run: Only say what would change.
    """
    if not (xmp or sidecars or imagefolder):
        raise InputError("Say where the captions go: --xmp sidecar, --xmp embed, --sidecars or --imagefolder.")
    Destinations(None, sidecars, xmp, False).check([], [], overwrite)
    source = _Source(output, overwrite)
    names = list(source.rows)
    run = Run({}, replaces=source.may_replace)
    outputs: dict[str, Output] = {}
    if imagefolder and names:
        outputs["imagefolder"] = ImageFolder(_image_folder(imagefolder, names), run, names)
    if sidecars:
        outputs["sidecars"] = Sidecars(run, names)
    if xmp:
        outputs["xmp"] = Xmp(xmp == "embed", Run({}, overwrite=True))  # which replaces only what we wrote

    with ExitStack() as stack:
        left = {}
        for kind, each in outputs.items():
            if not (dry_run and kind == "imagefolder"):  # opening that one tidies it
                stack.enter_context(each.opened())
            wanted, refused = each.take_up(names)
            left[kind] = set(wanted)
            source.errors |= {row["image"]: row["error"] for row in refused}
        results = []
        for name in tqdm(names, desc="Applying", unit="image", delay=3, disable=None):
            row = source.rows[name]
            kinds = [kind for kind, each in outputs.items() if name in left[kind] and each.would_change(row)]
            if kinds and not dry_run:
                kinds = source.write(name, {kind: outputs[kind] for kind in kinds})
            if kinds:
                results.append({"image": name, "caption": row["caption"], "to": kinds})

    if source.kept:
        count, example = len(source.kept), source.kept[0]
        logger.warning(f"{count:,} texts that are not ours were kept, as in {example}. --overwrite replaces them.")
    logger.info(f"{len(results):,} of {len(names):,} images {'would be' if dry_run else 'were'} changed.")
    by_name = {row["image"]: row for row in results}
    for name, error in source.errors.items():
        by_name.setdefault(name, {"image": name})["error"] = error
    return list(by_name.values())


class _Source:
    """An output's rows by their images' paths, and the knowledge of which texts came from it."""

    def __init__(self, output: PathLike, overwrite: bool) -> None:
        self.file, self.overwrite = open_output(output), overwrite
        self.written, self.applied = ledger_of(self.file), Ledger(self.file.record.folder / "applied.log")
        self.rows: dict[str, Row] = {}
        self.errors: dict[str, str] = {}
        self.kept: list[str] = []
        self._stored_names: dict[str, str] = {}
        start = self.file.working_folder()
        locate = Locator(start)
        for stored in self.file.rows():
            row = marked(stored, self.written)
            if not (row.get("caption") or row.get("reviewed")):
                continue
            name = os.path.normpath(os.path.join(start, row["image"]))  # through any linked folders, as it was given
            name = name if os.path.isfile(name) else address(row["image"], locate)
            if not os.path.isfile(name):
                self.errors[name] = f"Cannot write beside {name}: there is no such file."
            elif row.get("reviewed") or not self.rows.get(name, {}).get("reviewed"):
                self.rows[name] = {key: value for key, value in row.items() if key != "error"} | {"image": name}
                self._stored_names[name] = row["image"]
        warn_of_cut_row(self.file)

    def may_replace(self, name: str, text: str, path: str) -> bool:
        row, lines = self.rows[name], text.splitlines()
        if text.split() == " ".join(captions_of(row)).split() or text == row["caption"]:
            return bool(row.get("reviewed"))  # the same words, which are still to be marked as a person's
        is_ours = any(ledger.has(self._stored_names[name], *lines) for ledger in (self.written, self.applied))
        if self.overwrite or (lines and is_ours):
            return True
        self.kept.append(path)
        if row.get("reviewed"):
            self.errors[name] = f"Cannot correct {name} in {path}, whose text is not ours: pass --overwrite."
        return False

    def write(self, name: str, outputs: dict[str, Output]) -> list[str]:
        """The outputs that took the row."""
        self.file.record.folder.mkdir(exist_ok=True)
        self.applied.add([self.rows[name] | {"image": self._stored_names[name]}])
        taken = []
        for kind, output in outputs.items():
            row = dict(self.rows[name])
            output.write([row])
            if "error" in row:
                self.errors[name] = row["error"]
            else:
                taken.append(kind)
        return taken


def _image_folder(given: bool | PathLike, names: list[str]) -> Path:
    if not isinstance(given, bool):
        folder = Path(os.path.abspath(given))
        if stray := next((name for name in names if not Path(name).is_relative_to(folder)), None):
            raise InputError(f"{stray} is not in {folder}: give --imagefolder a folder that holds all the images.")
        return folder
    parents = {Path(name).parent for name in names}
    common = Path(os.path.commonpath(parents))
    folder = next((each for each in (common, *common.parents) if (each / "metadata.jsonl").is_file()), common)
    for path in walk_files(folder, lambda *_: None):
        if is_image_name(path.name) and path.parent not in parents:
            raise InputError(f"{folder} holds other images too, such as {path}: name the folder after --imagefolder.")
    return folder

"""Caption files and folders, a batch at a time. One bad image never stops the rest."""

import logging
import os
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from itertools import groupby
from typing import Any

from tqdm import tqdm

from ..core.errors import InputError
from ..files import PathLike, is_unicode
from .batching import as_many
from .captioner import Captioner, Row
from .index import IndexFiller
from .inputs.listing import list_images, read_list
from .inputs.shards import Shards
from .names import read_names, supports
from .outputs import Destinations, Output, Run, Xmp

logger = logging.getLogger(__name__)

XMP_KEYWORDS = 5


def caption(
    paths: Any = (),
    *,
    file_list: PathLike | None = None,
    model: PathLike | None = None,
    names: PathLike | Sequence[str] | None = None,
    backend: str = "auto",
    batch_size: int = 8,
    output: PathLike | None = None,
    sidecars: bool = False,
    xmp: str | None = None,
    imagefolder: bool = False,
    overwrite: bool = False,
    mix: bool = False,
    details: bool = False,
    keywords: int | None = None,
    prefix: str = "",
    suffix: str = "",
    sentence: bool = False,
    device: str | None = None,
    dtype: str | None = None,
    **generate_kwargs: Any,
) -> Generator[Row, None, None]:
    """Yield `{"image", "caption"}` or `{"image", "error"}` for each image. The work is done as you iterate.

    Under `accelerate launch`, each process does and yields its share of the images.

    Args:
        paths: Files, folders to search, globs or WebDataset shards. Also PIL images, arrays or bytes, whose rows have
            no `image` and can go to no output.
        file_list: A text file of further paths, one a line.
        model: A bundled model's name, a folder or a Hub id. The default model if None.
        names: Your own names of things, to join the model's: a list, or a text file with one a line.
        backend: "auto" for int8 ONNX on a CPU and PyTorch on a GPU, or "torch", or "onnx".
        output: A .jsonl or .csv file to append the rows to. Images that have a caption there are not done again.
            Those that failed are tried again.
        sidecars: Write a .txt beside each image that has none.
        xmp: Write the caption and keywords as photo metadata: "sidecar" or "embed".
        imagefolder: Write a metadata.jsonl, for `datasets`, in the one folder given.
        overwrite: Redo the rows of `output`, the .txt files and our earlier captions in metadata. A caption that a
            person has reviewed stays.
        mix: Go on with an output that another model or other settings began. Its rows stay.
        details: Add `confidence` and, where the model has them, `boxes`, `phrases`, `trust`, `review` and `kind`.
        keywords: Add at most this many `keywords`, the surest first. With `xmp`, 5 unless given.
        prefix: Text to put before each caption.
        suffix: Text to put after each caption.
        sentence: Give each caption a capital and a full stop.
        device: Where to run; a GPU if there is one, unless given.
        dtype: The backbone's precision: "fp32" or "bf16". Unless given, bf16 on a GPU that has it.
        generate_kwargs: For `generate`. With `num_return_sequences`, further captions come as `alternatives`.
    """
    given = list(as_many(paths))
    if not given and file_list is None:
        raise InputError("Name an image, a folder, a glob or a file list.")
    if imagefolder and file_list is not None:
        raise InputError("--imagefolder takes one folder, and no file list.")
    if not is_unicode(prefix + suffix):
        raise InputError("The prefix or suffix is not valid text: set the terminal to UTF-8.")
    shards = Shards()
    images = _list(given + ([] if file_list is None else read_list(file_list)), shards)
    destinations = Destinations(output, sidecars, xmp, imagefolder)
    destinations.check(given, images, overwrite)

    captioner = Captioner(
        model, names=read_names(names), backend=backend, device=device, dtype=dtype, batch_size=batch_size
    )
    if keywords is None:
        keywords = XMP_KEYWORDS if xmp and supports(captioner, keywords=1) else 0
    options: dict[str, Any] = generate_kwargs | {"details": details, "keywords": keywords}
    captioner.check(**options)
    wording = {"prefix": prefix, "suffix": suffix, "sentence": sentence}
    settings = options | wording | {"backend": backend, "dtype": dtype}
    if settings.get("detail") == "normal":  # the default
        del settings["detail"]
    if output is not None or imagefolder:
        settings["model"] = captioner.identity
    rank, processes = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    run = Run({key: value for key, value in settings.items() if value}, overwrite, rank, processes, mix)
    outputs = destinations.make(given, images, run)

    def rows() -> Generator[Row, None, None]:
        with ExitStack() as stack:
            for each in outputs:
                stack.enter_context(each.opened())
            left, wanted, errors = _take_up(outputs, images[rank::processes])
            yield from shards.errors[rank::processes]
            to_do = set(left) if errors else set()
            yield from (row for name, row in errors.items() if name not in to_do)
            theirs = outputs[-1].corrections() if outputs and left and (overwrite or len(outputs) > 1) else {}
            bar = tqdm(total=len(left), desc="Captioning", unit="image", delay=3, disable=bool(rank) or None)
            stack.enter_context(bar)
            index = stack.enter_context(closing(IndexFiller(captioner.folder)))
            asked = options | {"details": details or bool(xmp)}
            for batch in captioner.batches(shards.read(left), on_embedding=index.note, **asked):
                if xmp:
                    _mark_for_review(batch, outputs, details)
                for row in batch:
                    _reword(row, prefix, suffix, sentence)
                if outputs:
                    batch = [_settled(row, theirs, errors) for row in batch]
                for each, own in zip(outputs, wanted, strict=True):
                    each.write([row for row in batch if row["image"] in own])
                index.save(batch)
                bar.update(len(batch))
                yield from batch

    return rows()


def _mark_for_review(batch: list[Row], outputs: list[Output], keep_details: bool) -> None:
    """Photo metadata marks the doubtful captions, also where the user asked for no details."""
    metadata = next(each for each in outputs if isinstance(each, Xmp))
    metadata.doubtful = {row["image"] for row in batch if row.get("review")}
    if not keep_details:
        for each in (each for row in batch for each in (row, *row.get("alternatives", ()))):
            for key in each.keys() - {"image", "error", "caption", "keywords", "text", "alternatives"}:
                del each[key]


def _is_path(image: Any) -> bool:
    return isinstance(image, str | os.PathLike)


def _list(given: list[Any], shards: Shards) -> list[Any]:
    """The name of each image that the paths lead to, and the other images as they are, in order."""
    if not given:
        raise InputError("Found no images in the list.")
    images: list[Any] = []
    for are_paths, group in groupby(given, _is_path):
        alike = list(group)
        images += shards.expand(list_images(alike)) if are_paths else alike
    return images


def _take_up(outputs: list[Output], images: list[Any]) -> tuple[list[Any], list[set[str]], dict[str, Row]]:
    """The images that any output lacks, those that each one lacks, and the error rows of images that are not done."""
    if not outputs:
        return images, [], {}
    wanted: list[set[str]] = []
    errors: dict[str, Row] = {}
    for output in reversed(outputs):  # the file of rows is the likeliest to refuse the run
        left, refused = output.take_up(images)
        wanted.insert(0, set(left))
        errors |= {row["image"]: row for row in refused}
    left = [name for name in images if any(name in own for own in wanted)]
    if done := len(images) - len(errors.keys() | left):
        logger.warning(f"{done:,} images already have a caption: pass --overwrite to redo them.")
    return left, wanted, errors


def _settled(row: Row, theirs: dict[str, Row], errors: dict[str, Row]) -> Row:
    """A person's row in the place of the model's, and with the error of an output that cannot take it."""
    name = row["image"]
    if "error" in row:
        return row
    if name in theirs:
        row = {key: value for key, value in theirs[name].items() if key != "error"} | {"image": name}
    return row | errors.get(name, {})


def _reword(row: Row, prefix: str, suffix: str, sentence: bool) -> None:
    if "caption" not in row:
        return
    for each in (row, *row.get("alternatives", ())):
        stop = "." if sentence and not each["caption"].endswith((".", "!", "?")) else ""
        each["caption"] = prefix + _begun(each["caption"], sentence) + stop + suffix
        if phrases := each.get("phrases"):  # joined, they are still the caption
            phrases[0]["text"] = prefix + _begun(phrases[0]["text"], sentence)
            phrases[-1]["text"] += stop + suffix


def _begun(text: str, with_capital: bool) -> str:
    return text[:1].upper() + text[1:] if with_capital else text

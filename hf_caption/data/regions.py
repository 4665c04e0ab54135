"""Region features as they are distributed: bottom-up attention's base64 TSV, or a .npy or .npz for each image."""

import base64
import hashlib
import zipfile
import zlib
from collections import defaultdict
from itertools import chain
from pathlib import Path

import numpy as np
from datasets import Dataset, Image
from filelock import FileLock
from tqdm import tqdm

from ..core.errors import InputError
from ..files import PathLike, cache_folder, walk_files
from ..hub.cache import hold, trim
from .features import read_array, save_features

_BOX_WIDTH = 5  # four sides, and perhaps an area


class RegionFiles:
    """Finds each image's features by its id, or by its file's name less the ending."""

    def __init__(self, source: PathLike) -> None:
        self.source = Path(source)
        if not self.source.exists():
            raise InputError(f"The region features {self.source} do not exist: give a TSV file or a folder.")
        self.files: dict[str, Path] = {}
        arrays = defaultdict(list)
        for path in walk_files(self.source) if self.source.is_dir() else [self.source]:
            if ".tsv" in path.suffixes:  # the training set comes as .tsv.0 and .tsv.1
                self.files |= {file.stem: file for file in _unpack(path).glob("*.npy")}
            elif path.suffix in (".npy", ".npz") and not path.stem.endswith("_info"):  # MMF keeps boxes in those
                arrays[path.parent, path.suffix].append(path)
        # One release has three folders with the same names in each: the regions, their boxes, and their mean.
        groups = [group for group in arrays.values() if len(arrays) == 1 or _holds_regions(group[0])]
        for path in chain.from_iterable(groups):
            if (rival := self.files.setdefault(path.stem, path)) != path:
                raise InputError(
                    f"Both {rival} and {path} could be an image's features: pass the folder that you mean."
                )
        if not self.files:
            raise InputError(f"Found no region features in {self.source}: expected .tsv, .npy or .npz files.")
        self.width = _shape(next(iter(self.files.values())))[1]

    def find(self, split: Dataset) -> list[Path]:
        images = split.cast_column("image", Image(decode=False))["image"][:]
        found, missing = [], []
        for image_id, image in zip(split["image_id"][:], images, strict=True):
            name = Path(image["path"])
            if path := next(filter(None, map(self.files.get, (str(image_id), name.stem, name.name))), None):
                found.append(path)
            else:
                missing.append(image_id)
        if missing:
            raise InputError(f"{self.source} lacks the features of {len(missing):,} images, such as {missing[0]}.")
        for path in tqdm(found, desc="Checking regions", delay=2, disable=None):
            if (width := _shape(path)[1]) != self.width:
                raise InputError(f"{path} has {width} values a region, and other files have {self.width}.")
        return found


def _any_shape(path: Path) -> tuple[int, ...]:
    try:
        return read_array(path, header_only=True).shape
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"Cannot read the region features {path}: {error}") from None


def _holds_regions(path: Path) -> bool:
    shape = _any_shape(path)
    return len(shape) == 2 and shape[1] > _BOX_WIDTH


def _shape(path: Path) -> tuple[int, ...]:
    shape = _any_shape(path)
    if len(shape) != 2 or 0 in shape:
        raise InputError(f"{path} must hold a matrix with a row for each region, and has the shape {shape}.")
    return shape


def _unpack(table: Path) -> Path:
    """Split a TSV, once, into a file an image. Its columns are id, width, height, count, boxes and features."""
    stat = table.stat()
    key = hashlib.sha256(f"{table.resolve()} {stat.st_size} {stat.st_mtime_ns}".encode()).hexdigest()[:24]
    folder = hold(cache_folder("regions", key))
    if (folder / "complete").exists():  # with no lock, since a warm cache may be read-only
        return folder
    with FileLock(f"{folder}.lock"), table.open("rb") as lines:
        if (folder / "complete").exists():
            return folder
        for number, line in enumerate(tqdm(lines, desc=table.name, unit="image", delay=2), start=1):
            if not line.strip() or line.startswith(b"image_id\t"):
                continue
            try:
                image_id, _, _, count, _, encoded = line.rstrip().split(b"\t")
                features = np.frombuffer(base64.b64decode(encoded, validate=True), dtype="<f4").reshape(int(count), -1)
                save_features(folder / f"{Path(image_id.decode()).name}.npy", features)
            except ValueError as error:
                raise InputError(f"Line {number} of {table} is not a row of bottom-up features: {error}") from None
        (folder / "complete").touch()
    trim()
    return folder

"""The on-disk cache of backbone features: one file an image, so that any run resumes and any process may add to it.

A folder is named by everything that shapes features but the image, and a file by the image's bytes.
So nothing in the cache can be stale, and renamed or moved images are still found.
"""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import PartialState
from datasets import Dataset, Image
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from tqdm import tqdm

from ..files import atomically, cache_folder
from ..models.errors import InputError
from ..models.modeling_base import CaptionModel
from ..models.processing import CaptionProcessor

_VERSION = 1  # raise it when opening, resizing or pooling would give other values
_BATCH = 8


class FeatureCache:
    def __init__(self, model: CaptionModel, processor: CaptionProcessor, dtype: torch.dtype = torch.float32) -> None:
        """`dtype` is the precision that the backbone computes in. Features are stored in fp32."""
        assert model.backbone is not None
        self.model, self.processor, self.dtype = model, processor, dtype
        settings = [_VERSION, processor.image_size, processor.image_mean, processor.image_std, str(dtype)]
        self.folder = cache_folder("features", model.backbone.fingerprint(*settings))

    def path(self, image: dict[str, Any]) -> Path:
        """Where the features of an undecoded `datasets` image belong."""
        name = hashlib.sha256(image["bytes"] or Path(image["path"]).read_bytes()).hexdigest()[:32]
        return self.folder / name[:2] / f"{name}.npy"

    def encode(self, images: list[Any]) -> Tensor:
        pixels = self.processor(images=images, return_tensors="pt")["pixel_values"]
        with torch.autocast(self.model.device.type, self.dtype, enabled=self.dtype != torch.float32):
            return self.model.get_image_features(pixels).float().cpu()

    def find(self, split: Dataset) -> list[Path]:
        """Compute what is missing, shared among the processes, and return each image's file."""
        state, images = PartialState(), split.cast_column("image", Image(decode=False))["image"][:]
        paths = [self.path(image) for image in tqdm(images, desc="Checking images", delay=2, disable=None)]
        mine = list({path: index for index, path in enumerate(paths)}.items())[
            state.process_index :: state.num_processes
        ]
        missing = [(path, index) for path, index in mine if not is_whole(path)]
        with tqdm(
            total=len(missing), desc="Features", unit="image", disable=not (missing and state.is_main_process)
        ) as bar:
            for start in range(0, len(missing), _BATCH):
                batch = missing[start : start + _BATCH]
                features = self.encode([images[index] for _, index in batch])
                for (path, _), one in zip(batch, features.numpy(), strict=True):
                    save_features(path, one)
                bar.update(len(batch))
        state.wait_for_everyone()
        return paths


def save_features(path: Path, features: np.ndarray) -> None:
    with atomically(path) as scratch, scratch.open("wb") as file:
        np.save(file, features)


def read_array(path: Path, header_only: bool = False) -> np.ndarray:
    """The matrix in a .npy, or in a .npz under one of the names that releases of region features use."""
    if path.suffix == ".npy":
        return np.load(path, mmap_mode="r" if header_only else None)
    with np.load(path) as arrays:
        names = [name for name in ("feat", "features", "x") if name in arrays] or arrays.files
        if len(names) != 1:
            raise InputError(f"expected one array called feat, features or x, and found {', '.join(arrays.files)}")
        return arrays[names[0]]


def is_whole(path: Path) -> bool:
    try:
        read_array(path, header_only=True)  # fails on a file that a power cut left short
    except (OSError, ValueError, EOFError):
        return False
    return True


def load_features(path: Path) -> Tensor:
    return torch.from_numpy(read_array(path)).float()


def batch_features(features: Sequence[Tensor]) -> dict[str, Any]:
    """A model's image inputs. They have a mask only if the images differ in their number of regions."""
    inputs = {"image_features": pad_sequence(list(features), batch_first=True)}
    regions = torch.tensor([len(one) for one in features])
    if regions.min() < regions.max():
        inputs["image_attention_mask"] = torch.arange(int(regions.max())) < regions[:, None]
    return inputs

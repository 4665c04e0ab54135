"""Compare SigLIP backbones by how often a labelled photo's nearest class name is its own."""

import argparse
from pathlib import Path

import numpy as np
import torch
from study import write_results
from torch.nn import functional as F

from hf_caption.data.labels import LabelledPhoto, read_labelled
from hf_caption.hub.backbones import load_backbone
from hf_caption.hub.names import embed_texts
from hf_caption.models.images import image_pixels


@torch.no_grad()
def accuracy(name: str, photos: list[LabelledPhoto]) -> float:
    backbone, embeddings = load_backbone(name), []
    settings = [backbone.image_settings[key] for key in ("image_size", "image_mean", "image_std")]
    for start in range(0, len(photos), 8):
        pixels = np.stack([image_pixels(photo.image, *settings) for photo in photos[start : start + 8]])
        embeddings.append(backbone.model(torch.from_numpy(pixels)).pooler_output)
    classes = sorted({photo.names[0] for photo in photos})
    texts = embed_texts([f"a photo of a {each}." for each in classes], name, backbone.revision)
    nearest = (F.normalize(torch.cat(embeddings), dim=1) @ texts.T).argmax(1).tolist()
    return (
        100 * sum(classes[index] == photo.names[0] for index, photo in zip(nearest, photos, strict=True)) / len(photos)
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backbones", nargs="+")
    parser.add_argument("--photos", required=True, help="a table of labelled photos")
    parser.add_argument("--output", type=Path, required=True)
    arguments = parser.parse_args()
    labelled = read_labelled(arguments.photos)
    write_results(arguments.output, {name: accuracy(name, labelled) for name in arguments.backbones})

"""Tiny models, and a toy data set of coloured pictures."""

import copy
import csv
import functools
import json
import os
import random
from importlib.util import find_spec

import numpy as np
import pytest
import torch
import yaml
from PIL import Image
from transformers import AutoConfig, AutoModel, ResNetConfig, ResNetModel, SiglipConfig, SiglipModel, SiglipVisionConfig

from hf_caption import CaptionProcessor
from hf_caption.cli import main
from hf_caption.core.lexicon import words_of
from hf_caption.core.tokens import BYTE_TOKENS, SPECIAL_TOKENS
from hf_caption.data.vocabulary import make_tokenizer
from hf_caption.registration import FAMILIES as CLASSES

FAMILIES = [family.config_class.model_type for family in CLASSES]
VOCABULARY = [*SPECIAL_TOKENS, "a", "red", "green", "bus", "dog", "runs", "on", "the", "grass", "road", "is", "café"]
NAMES = ["dog|dogs", "bus|buses", "golden retriever|golden retrievers", "ostrich|ostriches", "fried rice|"]
NAMES += ["great white shark|great white sharks"]
SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2, "encoder_layers": 1, "decoder_layers": 2}
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION |= {"image_size": 32, "patch_size": 8}
COLOURS = {"red": (220, 20, 20), "green": (20, 200, 20), "blue": (20, 20, 220), "yellow": (230, 230, 20)}


def unavailable(reason):
    """Skip on a user's machine. CI supplies everything, so there a skip is a failure."""
    (pytest.fail if os.environ.get("HF_CAPTION_TEST_STRICT") else pytest.skip)(reason)


def needs(*modules):
    if missing := [name for name in modules if find_spec(name) is None]:
        unavailable(f"needs {', '.join(missing)}")


def needs_hub():
    if not os.environ.get("HF_CAPTION_TEST_HUB"):
        unavailable("set HF_CAPTION_TEST_HUB=1 to download pretrained models")


def make_model(family, regions=False, **settings):
    """Weights are far larger than at the start of training, so that every input sways the output."""
    torch.manual_seed(0)
    defaults = {"vision_config": None if regions else SiglipVisionConfig(**VISION), "grid_size": 2, "feature_size": 16}
    defaults |= {"vocab_size": len(VOCABULARY), "vocabulary": VOCABULARY, "max_words": 10}
    model = AutoModel.from_config(AutoConfig.for_model(family, **SIZES | defaults | settings)).eval()
    for name, weight in model.named_parameters():
        if weight.ndim == 2 and not name.startswith("backbone."):
            torch.nn.init.normal_(weight, std=0.3)
    return model


@functools.cache
def _babbler(family, regions):
    model, chance = make_model(family, regions, dropout=0.0, feature_dropout=0.0), random.Random(0)
    shapes = [[chance.randint(1, 3) for _ in range(1 + row % 3)] for row in range(24)]
    rows = [[*chance.choices(range(4, len(VOCABULARY)), k=sum(shape)), 2] for shape in shapes]
    batch = {
        "image_features": torch.randn(24, 5, 16),
        "labels": torch.tensor([row + [0] * (10 - len(row)) for row in rows]),
    }
    if family == "boficap":
        batch["boxes"] = [" ".join(f"{chance.choice(['NP', 'VP', 'CP'])}:{n}" for n in shape) for shape in shapes]
    optimizer = torch.optim.Adam([weight for weight in model.parameters() if weight.requires_grad], 1e-2)
    for _ in range(40):
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return model


def make_babbler(family, regions=False):
    """Random weights say one word over and over. Briefly trained on noise, captions vary in words, boxes and length."""
    model = copy.deepcopy(_babbler(family, regions))
    torch.manual_seed(0)
    return model


def make_processor(model=None):
    """With a model, it has that model's vocabulary and prepares captions for it."""
    processor = CaptionProcessor(make_tokenizer(model.config.vocabulary if model else VOCABULARY), image_size=32)
    if model is not None:
        processor.follow(model.config.to_dict())
    return processor


def make_open_model(family="boficap", **settings):
    """A tiny model with an open vocabulary and random weights, whose features have the shape (images, 1, 16)."""
    vocabulary = list(
        dict.fromkeys([*VOCABULARY, "an", "some", *words_of(NAMES), "chart", "drawing", "of", *BYTE_TOKENS])
    )
    defaults = {
        "vocabulary": vocabulary,
        "vocab_size": len(vocabulary),
        "common_words": len(VOCABULARY),
        "grid_size": 0,
    }
    defaults |= {"names": NAMES, "num_names": 4, "descriptions": ["chart|a chart", "drawing|a drawing of a {}"]}
    defaults |= {"truth_head": True} | ({"sa_inputs": "words", "imitation": False} if family == "boficap" else {})
    model = make_model(family, **defaults | settings)
    if getattr(model.config, "reads_words", False):
        model.generation_config.mode = "sa"
    model.words.bias.data[len(VOCABULARY) :] = -30  # as training leaves the words that it never saw
    model.encoder.embeddings = torch.nn.functional.normalize(model.encoder.embeddings, dim=1)
    return model


def make_text_backbone(folder):
    """A tiny SigLIP with both of its towers."""
    torch.manual_seed(0)
    tokenizer = make_tokenizer([*VOCABULARY, "ball", "cube", "floor", "blue", "yellow", "bramley", "apple"])
    text = {key: value for key, value in VISION.items() if key not in ("image_size", "patch_size")}
    text |= {"vocab_size": len(tokenizer), "max_position_embeddings": 12, "bos_token_id": 1, "eos_token_id": 2}
    SiglipModel(SiglipConfig(text_config=text, vision_config=VISION)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps({"size": 32}))
    return folder


def noise(seed, size=(40, 30)):
    blocks = np.random.default_rng(seed).integers(256, size=(3, 3, 3), dtype=np.uint8)
    return Image.fromarray(blocks).resize(size, Image.Resampling.NEAREST)


def make_backbone(folder):
    torch.manual_seed(0)
    ResNetModel(ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[1])).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps({"size": 32, "image_mean": [0.4] * 3}))
    return folder


def make_shapes(folder, count=48, noun="ball"):
    """Pictures of one colour over another, whose captions say which."""
    folder.mkdir(parents=True)
    chance, names = random.Random(0), list(COLOURS)
    with (folder / "captions.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["image", "caption", "split"])
        for index in range(count):
            top, bottom = names[index % 4], names[index // 4 % 2]
            image = Image.new("RGB", (32, 32), tuple(value + chance.randint(-15, 15) for value in COLOURS[bottom]))
            image.paste(COLOURS[top], (0, 0, 32, 16))
            image.save(folder / f"{index}.png")
            split = "test" if index >= count - 7 else "validation" if index >= count - 16 else "train"
            writer.writerow([f"{index}.png", f"A {top} {noun} is on the {bottom} floor.", split])
            writer.writerow([f"{index}.png", f"a {top} {noun} is on the {bottom} floor today", split])
    return folder


def make_recipe(folder, backbone, family="boficap", stages=None, **settings):
    stages = stages or {"human": {}}
    defaults = {"epochs": 2, "batch_size": 8, "captions_per_image": 2, "learning_rate": 5e-3}
    recipe = {
        "backbone": str(backbone),
        "model": {"type": family, "grid_size": 2, "feature_dropout": 0.1, **SIZES},
        "parser": "chunks",
        "precision": "fp32",
        "stages": {name: defaults | stage for name, stage in stages.items()},
    }
    (folder / "recipe.yaml").write_text(yaml.safe_dump(recipe | settings, sort_keys=False))
    return folder / "recipe.yaml"


def cli(capsys, *arguments):
    """The exit status, standard output and standard error of a command."""
    capsys.readouterr()
    status = main([str(each) for each in arguments])
    return status, *capsys.readouterr()

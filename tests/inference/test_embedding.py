"""`Captioner.embed` and `embed_text`, against transformers' own towers."""

import functools
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import make_open_model, make_processor, make_text_backbone, needs_hub, noise
from huggingface_hub import hf_hub_download
from transformers import AutoTokenizer, SiglipTextModel

from hf_caption import Captioner, ImageError, InputError
from hf_caption.hub.bundled import BUNDLES
from hf_caption.inference.text_tower import TextTower, _tokenizer


@pytest.fixture(scope="module")
def towers(tmp_path_factory):
    return make_text_backbone(tmp_path_factory.mktemp("towers"))


@pytest.fixture(scope="module")
def model(towers):
    return make_open_model(backbone_name=str(towers))


@pytest.fixture(scope="module")
def folder(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("open")
    model.save_pretrained(folder)
    make_processor(model).save_pretrained(folder)
    return folder


def stock_embeddings(texts, backbone):
    tower = SiglipTextModel.from_pretrained(backbone)
    length = tower.config.max_position_embeddings
    tokenizer = AutoTokenizer.from_pretrained(backbone)
    ids = tokenizer(texts, padding="max_length", max_length=length, truncation=True, return_tensors="pt")["input_ids"]
    with torch.no_grad():
        return torch.nn.functional.normalize(tower(ids).pooler_output, dim=1).numpy()


def test_texts_are_embedded_as_transformers_embeds_them(folder, towers):
    texts = ["a red bus", "café", "the dog runs on the grass " * 9]
    ours, stock = Captioner(folder).embed_text(texts), stock_embeddings(texts, towers)
    assert (ours * stock).sum(1) == pytest.approx(1, abs=3e-3)  # int8 at a width of 16
    assert (ours @ stock.T).argmax(1).tolist() == [0, 1, 2]


def test_sentencepiece_gives_the_ids_of_siglip_2s_tokenizer_json():
    needs_hub()
    config = json.loads((BUNDLES / "boficap" / "config.json").read_bytes())
    fetch = functools.partial(hf_hub_download, config["backbone_name"], revision=config["backbone_revision"])
    settings = {"length": 64, "pad_token": "<pad>"}
    quick, pad_id = _tokenizer(Path(fetch("tokenizer.model")), settings | {"sentencepiece": True})
    stock, stock_pad_id = _tokenizer(Path(fetch("tokenizer.json")), settings | {"sentencepiece": False})
    texts = ["", "a photo of a bramley apple.", "海辺の夕日 🌅", "ein hund, 3½ jahre, läuft über's feld! " * 9]
    assert (list(map(quick, texts)), pad_id) == (list(map(stock, texts)), stock_pad_id)


def test_a_text_is_the_same_however_it_is_typed(folder):
    captioner = Captioner(folder)
    np.testing.assert_array_equal(captioner.embed_text(" A  CAFE\u0301\n"), captioner.embed_text(["a café"]))
    assert captioner.embed_text([]).shape == (0, 16)
    for wrong in ([None], "caf\udce9"):
        with pytest.raises(InputError):
            captioner.embed_text(wrong)


def test_images_are_embedded_as_the_backbones_summary(folder, model):
    images, captioner = [noise(seed) for seed in range(3)], Captioner(folder, batch_size=2)
    summary = model.get_image_features(**make_processor()(images=images, return_tensors="pt"))[:, 0]
    np.testing.assert_allclose(captioner.embed(images), torch.nn.functional.normalize(summary), atol=1e-5)
    assert captioner.embed(images[0]).shape == (1, 16)
    assert captioner.embed([]).shape == (0, 16)
    with pytest.raises(ImageError, match="gone.jpg"):
        captioner.embed([images[0], "gone.jpg"])


def test_captioning_hands_over_embeddings_and_no_row_holds_one(folder):
    captioner, handed = Captioner(folder), []
    images = [noise(0), b"broken", noise(1)]
    [rows] = captioner.batches(images, details=True, on_embedding=lambda _, vector: handed.append(vector))
    np.testing.assert_allclose(handed, captioner.embed(images[::2]), atol=1e-6)
    assert "embedding" not in json.dumps(rows)


def test_a_captioner_that_has_embedded_text_still_pickles(folder):
    captioner = Captioner(folder)
    before = captioner.embed_text("a dog")
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(captioner)).embed_text("a dog"), before)


def test_a_backbone_without_a_text_tower_is_refused(backbone, model_folder):
    with pytest.raises(InputError, match="needs a SigLIP backbone"):
        TextTower(str(backbone), None)
    with pytest.raises(InputError, match="no text tower"):
        Captioner(model_folder).embed_text("a dog")


def test_offline_a_text_tower_that_was_never_fetched_is_one_line(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(OSError, match=r"^Cannot load the text tower of nobody/siglip.*connection[^\n]*$"):
        TextTower("nobody/siglip", "0" * 40)

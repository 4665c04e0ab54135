"""SigLIP on fewer tokens."""

from pathlib import Path

import pytest
import torch
from helpers import VISION, make_model, needs_hub, noise
from huggingface_hub.errors import StrictDataclassError
from transformers import AutoModel, ResNetConfig, SiglipVisionConfig

from hf_caption import BoFiCapConfig
from hf_caption.data.features import FeatureCache
from hf_caption.hub.bundled import load_model
from hf_caption.inference import use_onnx
from hf_caption.models.vision import siglip
from hf_caption.models.vision.siglip import merging, merging_by_cost, resized_positions, run_reduced


def merger(kept_patches=(9, 4)):
    vision = SiglipVisionConfig(**VISION | {"num_hidden_layers": 3})
    return make_model("boficap", vision_config=vision, kept_patches=list(kept_patches))


@pytest.fixture
def pixels(processor):
    return processor(images=[noise(seed) for seed in range(3)], return_tensors="pt")["pixel_values"]


def test_siglips_registers_are_kept_out_of_the_resized_grid():
    table = torch.ones(36, 3)
    table[[5, 11]] = torch.tensor([[-40.0], [-30.0]])
    registers, grid = resized_positions(table, 4)
    assert registers[:2, 0].tolist() == [-40, -30]
    torch.testing.assert_close(grid, torch.ones(16, 3))


def test_a_small_image_keeps_siglips_summary_better_than_plain_interpolation():
    needs_hub()
    model, processor = load_model("viscon", "cpu")  # its backbone is the first SigLIP, which has registers
    photo = Path(__file__).parents[2] / "docs" / "cat.jpg"
    whole = model.get_image_features(**processor(images=photo, return_tensors="pt"))[:, 0]
    processor.image_size = 128
    small = processor(images=photo, return_tensors="pt")
    plain = model.backbone.model(**small, interpolate_pos_encoding=True).pooler_output
    ours = model.get_image_features(**small)[:, 0]
    assert torch.cosine_similarity(ours, whole) > torch.cosine_similarity(plain, whole) + 0.1


def test_the_most_attended_patches_stay_and_the_others_join_their_likes():
    states = torch.tensor([[[9.0, 9.0], [1.0, 0.0], [0.0, 1.0], [0.1, 0.9], [0.9, 0.1]]])
    merge = merging(states, torch.tensor([[0.0, 1.0, 5.0, 2.0, 4.0]]), registers=1, kept=2)
    assert merge[0].tolist() == [[1, 0, 0, 0, 0], [0, 0, 1, 1, 0], [0, 1, 0, 0, 1]]


def test_for_the_summary_a_lone_token_stays_and_a_better_attended_twin_does_not():
    states, attended = torch.tensor([[[0.0], [0.1], [5.0], [4.0]]]), torch.tensor([[9.0, 8.0, 2.0, 1.0]])
    assert merging_by_cost(states, attended, kept=2)[0].tolist() == [[1, 1, 0, 0], [0, 0, 1, 1]]
    assert (merging_by_cost(torch.ones(1, 6, 2), torch.ones(1, 6), kept=3).sum(2) >= 1).all()


def test_the_int8_graph_keeps_the_default_models_summary():
    needs_hub()
    model, processor = load_model("boficap", "cpu")
    photo = processor(images=Path(__file__).parents[2] / "docs" / "cat.jpg", return_tensors="pt")
    exact = model.get_image_features(**photo)[:, 0]
    use_onnx(model, processor)
    assert torch.cosine_similarity(model.get_image_features(**photo)[:, 0], exact) > 0.97


def test_no_token_is_left_empty_in_a_blank_image():
    merge = merging(torch.ones(1, 6, 2), torch.ones(1, 6), registers=1, kept=3)
    assert (merge.sum(2) >= 1).all() and (merge.sum(1) == 1).all()


def test_without_registers_or_merging_it_is_the_stock_model(pixels, monkeypatch):
    monkeypatch.setattr(siglip, "resized_positions", lambda table, _: (table[:0], table))
    vision = merger().backbone.model
    ours, stock = run_reduced(vision, pixels, [16, 99]), vision(pixel_values=pixels)
    torch.testing.assert_close(ours.last_hidden_state, stock.last_hidden_state, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(ours.pooler_output, stock.pooler_output, atol=1e-4, rtol=1e-4)


def test_merging_equal_patches_changes_nothing():
    vision = merger().backbone.model
    vision.embeddings.position_embedding.weight.fill_(0.1)
    pixels = torch.ones(1, 3, 32, 32)
    whole, merged = run_reduced(vision, pixels), run_reduced(vision, pixels, [9, 2])
    torch.testing.assert_close(merged.last_hidden_state, whole.last_hidden_state, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(merged.pooler_output, whole.pooler_output, atol=1e-4, rtol=1e-4)


def test_later_layers_read_fewer_tokens_and_each_image_merges_alone(pixels, tmp_path):
    model, lengths = merger(), []
    for layer in model.backbone.model.encoder.layers:
        layer.mlp.register_forward_hook(lambda _, __, output: lengths.append(output.shape[1]))
    features = model.get_image_features(pixels)
    assert lengths == [4 + 9, 4 + 4, 4 + 4] and features.shape == (3, 5, 16)
    torch.testing.assert_close(model.get_image_features(pixels[1:2]), features[1:2], atol=1e-4, rtol=1e-4)
    model.save_pretrained(tmp_path)
    torch.testing.assert_close(AutoModel.from_pretrained(tmp_path).get_image_features(pixels), features)


def test_each_way_of_merging_has_its_own_features(processor):
    assert len({FeatureCache(merger(kept), processor).folder for kept in ((), (9,), (9, 4))}) == 3


def test_merging_runs_under_onnx(processor, pixels):
    model = merger((9,))
    exact = model.get_image_features(pixels)
    use_onnx(model, processor)
    assert torch.cosine_similarity(model.get_image_features(pixels), exact, dim=2).mean() > 0.95


@pytest.mark.parametrize(
    ("vision", "kept", "message"),
    [
        (SiglipVisionConfig(**VISION), [0], "1 or more"),
        (SiglipVisionConfig(**VISION), [4, 4], "more entries"),
        (ResNetConfig(), [4], "needs a SigLIP"),
    ],
)
def test_impossible_merging_is_refused(vision, kept, message):
    with pytest.raises(StrictDataclassError, match=message):
        BoFiCapConfig(vision_config=vision, kept_patches=kept)

"""The models as transformers sees them: Auto classes, pipelines, saved folders and backbones."""

import functools
import http.server
import json
import shutil
import subprocess
import sys
import threading

import pytest
import torch
import transformers
from helpers import VISION, VOCABULARY, make_model, make_processor, needs_hub, noise
from safetensors.torch import load_file, save_file
from transformers import AutoModel, AutoProcessor, pipeline

from hf_caption import CaptionProcessor, ImageError
from hf_caption.data.vocabulary import make_tokenizer
from hf_caption.hub.backbones import load_backbone

IMAGES = [noise(seed) for seed in range(5)]


@pytest.fixture(scope="module")
def captioner(model_folder):
    return pipeline("image-to-text", model=str(model_folder))


def test_every_family_works_through_the_pipelines(model, processor, tmp_path):
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    loaded = AutoProcessor.from_pretrained(tmp_path)
    assert type(loaded) is CaptionProcessor
    texts = loaded.batch_decode(model.generate(**loaded(images=IMAGES, return_tensors="pt")), skip_special_tokens=True)
    expected = [[{"generated_text": text}] for text in texts]
    assert pipeline("image-to-text", model=tmp_path)(IMAGES) == expected
    assert pipeline("image-to-text", model=model, processor=processor)(IMAGES, batch_size=2) == expected
    assert pipeline("image-text-to-text", model=tmp_path)(IMAGES[0], text="")[0]["generated_text"] == texts[0]


def test_the_pipeline_takes_what_it_took_in_transformers_4(captioner, tmp_path):
    IMAGES[0].save(tmp_path / "a.png")
    expected = captioner(IMAGES[0])
    assert captioner(tmp_path / "a.png") == captioner(images=str(tmp_path / "a.png")) == expected
    assert list(captioner(image for image in IMAGES[:1])) == [expected]
    assert captioner([]) == []
    assert len(captioner(IMAGES[0], max_new_tokens=1)[0]["generated_text"].split()) == 1
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        assert captioner(f"http://127.0.0.1:{server.server_port}/a.png", timeout=10) == expected
    with pytest.raises(ImageError, match="absent.png"):
        captioner(str(tmp_path / "absent.png"))
    with pytest.raises(ValueError, match="Unknown mode"):
        captioner(IMAGES[0], mode="fast")


@pytest.mark.parametrize("batch_size", [1, 2, 8])
def test_batches_stay_aligned(captioner, batch_size):
    boxes = [f"NP:{length}" for length in (3, 1, 4, 2, 5)]
    rows = captioner(IMAGES, generate_kwargs={"boxes": boxes, "mode": "sa"}, return_details=True, batch_size=batch_size)
    assert [row["boxes"] for (row,) in rows] == boxes
    assert all(0 < row["confidence"] <= 1 for (row,) in rows)
    several = captioner(IMAGES, num_return_sequences=3, batch_size=batch_size)
    assert [len(group) for group in several] == [3] * 5
    assert [group[:1] for group in several] == captioner(IMAGES)


def test_other_peoples_models_get_the_pipeline_that_they_got_before(monkeypatch):
    warned = []
    monkeypatch.setattr(transformers.pipelines.logger, "warning_once", lambda text, *_: warned.append(text))
    text = VISION | {"vocab_size": 30, "bos_token_id": 1, "sep_token_id": 2}
    blip = transformers.BlipForConditionalGeneration(transformers.BlipConfig(text_config=text, vision_config=VISION))
    theirs = pipeline("image-to-text", model=blip, processor=make_processor())
    assert type(theirs).__name__ == "ImageTextToTextPipeline"
    assert "has been removed" in warned[0]


def test_a_saved_folder_loads_and_saves_again_without_the_package(captioner, tmp_path):
    captioner.save_pretrained(tmp_path / "first")
    IMAGES[0].save(tmp_path / "a.png")
    code = """if True:
        import json, sys
        sys.modules["hf_caption"] = None
        from transformers import AutoModel, AutoProcessor, pipeline
        AutoModel.from_pretrained("first", trust_remote_code=True).save_pretrained("second")
        AutoProcessor.from_pretrained("first", trust_remote_code=True).save_pretrained("second")
        print(json.dumps(pipeline("image-to-text", model="second", trust_remote_code=True)("a.png", mode="sa")))
    """
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == captioner(IMAGES[0], mode="sa")


def test_a_saved_mode_is_the_default(tmp_path):
    make_model("boficap", fill_modes=["sa"]).save_pretrained(tmp_path)
    assert AutoModel.from_pretrained(tmp_path).check_arguments().mode == "sa"


def test_damaged_folders_are_refused(model_folder, tmp_path):
    folder = shutil.copytree(model_folder, tmp_path / "copy")
    weights, config = folder / "model.safetensors", folder / "config.json"
    tensors = {name: value.clone() for name, value in load_file(weights).items() if name != "words.bias"}
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(OSError, match="damaged or cut short"):
        AutoModel.from_pretrained(folder)
    save_file(tensors, weights)
    with pytest.raises(OSError, match="lacks 1 tensors, such as words.bias"):
        AutoModel.from_pretrained(folder)
    config.write_text(json.dumps(json.loads(config.read_text()) | {"format_version": 99}))
    with pytest.raises(ValueError, match="format version 99"):
        AutoModel.from_pretrained(folder)


def test_a_mismatched_tokenizer_is_refused(model_folder, boficap, tmp_path):
    folder = shutil.copytree(model_folder, tmp_path / "copy")
    for words in (VOCABULARY[:-1], [*VOCABULARY[:4], *VOCABULARY[:3:-1]]):
        other = CaptionProcessor(make_tokenizer(words), image_size=32)
        other.save_pretrained(folder)
        for load in (
            lambda: AutoProcessor.from_pretrained(folder),
            lambda: pipeline("image-to-text", model=folder),
            lambda other=other: pipeline("image-to-text", model=boficap, processor=other),
        ):
            with pytest.raises(ValueError, match="tokenizer of .* does not match"):
                load()


def test_a_transformer_backbone_reads_other_sizes_than_its_own(boficap):
    assert boficap.get_image_features(torch.randn(1, 3, 16, 16)).shape == (1, 5, 16)


def test_text_becomes_words_and_labels(processor):
    ids = processor(text=["A red BUS, on the Café-road.", "a café"], return_tensors="pt")["input_ids"]
    assert processor.batch_decode(ids) == ["a red bus on the <unk> <eos>", "a café <eos> <pad> <pad> <pad> <pad>"]


@pytest.mark.parametrize(
    "vision",
    [
        transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[1]),
        transformers.SiglipVisionConfig(**VISION),
        transformers.Dinov2Config(**VISION),
        transformers.ViTConfig(**VISION),
        transformers.CLIPVisionConfig(**VISION),
    ],
    ids=lambda config: config.model_type,
)
def test_any_backbone_is_pooled_frozen_and_saved(vision, tmp_path):
    model, pixels = make_model("boficap", vision_config=vision, grid_size=3), torch.randn(2, 3, 32, 32)
    features = model.get_image_features(pixels)
    assert features.shape == (2, 10, 16)
    before = {name: value.clone() for name, value in model.backbone.state_dict().items()}
    model.train()(pixels, labels=torch.tensor([[4], [5]]), boxes="NP:1").loss.backward()
    assert all(torch.equal(value, before[name]) for name, value in model.backbone.state_dict().items())
    assert all(weight.grad is None for weight in model.backbone.parameters())
    model.save_pretrained(tmp_path)
    torch.testing.assert_close(AutoModel.from_pretrained(tmp_path).get_image_features(pixels), features)


def test_only_the_vision_tower_of_clip_is_taken(tmp_path):
    clip = transformers.CLIPModel(transformers.CLIPConfig(text_config=VISION, vision_config=VISION))
    clip.save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text(
        '{"crop_size": {"height": 32, "width": 32}, "image_mean": [1, 2, 3]}'
    )
    found = load_backbone(str(tmp_path))
    assert found.image_settings == {"image_size": 32, "image_mean": [1, 2, 3]}
    assert torch.equal(found.model.embeddings.class_embedding, clip.vision_model.embeddings.class_embedding)


@pytest.mark.parametrize("name", ["microsoft/resnet-50", "facebook/dinov2-small", "google/vit-base-patch16-224"])
def test_pretrained_backbones_load_whole(name):
    needs_hub()
    found = load_backbone(name)
    assert found.image_settings["image_size"] == 224
    assert len(found.revision) == 40

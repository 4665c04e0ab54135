"""`Captioner`, the ONNX back end, its cache, the light start and `export`."""

import logging
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import (
    make_babbler,
    make_model,
    make_open_model,
    make_processor,
    make_text_backbone,
    needs,
    noise,
)
from transformers import ResNetConfig

import hf_caption
from hf_caption import Captioner, InputError, registration
from hf_caption.export import decoder_graph
from hf_caption.hub import bundled
from hf_caption.hub.bundled import load_model
from hf_caption.hub.folders import SETTINGS, digest
from hf_caption.inference import captioner as captioner_module
from hf_caption.inference import export, runtime, sessions, use_onnx
from hf_caption.inference.graphs.graph_writer import quantize

IMAGES = [noise(seed) for seed in range(7)]
ROOT = Path(hf_caption.__file__).parent.parent


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def saved(model, folder):
    model.save_pretrained(folder)
    make_processor(model).save_pretrained(folder)
    return folder


@pytest.fixture
def is_large(monkeypatch):
    """`auto` treats the tiny models as it treats real ones."""
    monkeypatch.setattr(captioner_module, "SMALL_MODEL", 0)


def test_one_image_or_many_of_any_kind_give_a_row_each(model_folder, tmp_path):
    captioner, path = Captioner(model_folder, batch_size=2), tmp_path / "a.png"
    IMAGES[0].save(path)
    (row,), array = captioner(IMAGES[0]), np.asarray(IMAGES[0])
    rows = captioner([path, path.read_bytes(), "absent.png", array, {"path": "x.png", "bytes": path.read_bytes()}])
    assert rows[:2] == [{"image": str(path)} | row, row] and rows[3:] == [row, {"image": "x.png"} | row]
    assert rows[2].keys() == {"image", "error"} and list(row) == ["caption"]
    assert captioner(array) == [row] and captioner(np.stack([array] * 3)) == [row] * 3 and captioner([]) == []
    assert captioner(iter(IMAGES)) == [captioner(image)[0] for image in IMAGES]
    assert len(captioner(path, num_return_sequences=3)[0]["alternatives"]) == 2


def test_batches_read_only_one_batch_ahead(model_folder):
    images = iter(IMAGES)
    assert len(next(Captioner(model_folder, batch_size=2).batches(images))) == 2
    assert len(list(images)) == 3


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ({"backend": "tvm"}, {}, "one of auto, torch, onnx"),
        ({"backend": "onnx", "dtype": "bf16"}, {}, "leave out --device and --dtype"),
        ({"batch_size": 0}, {}, "batch_size"),
        ({"names": "pear"}, {}, "must be a list"),
        ({"backend": "onnx"}, {"keywords": 2}, "no keywords"),
        ({"backend": "onnx"}, {"keywords": -1}, "0 or more"),
        ({"backend": "onnx"}, {"num_beams": 3}, "cannot honour num_beams"),
    ],
)
def test_mistakes_are_refused_before_any_image(model_folder, arguments, options, message):
    with pytest.raises(InputError, match=message):
        Captioner(model_folder, **arguments).check(**options)


def test_identity_follows_the_weights_and_not_the_folder_or_back_end(model_folder, tmp_path):
    copy, other = shutil.copytree(model_folder, tmp_path / "copy"), saved(make_open_model(), tmp_path / "other")
    assert Captioner(model_folder).identity == Captioner(copy, backend="onnx").identity != Captioner(other).identity


def test_a_large_files_digest_is_remembered_but_never_stale(tmp_path):
    digests = []
    for byte in b"aab":
        (tmp_path / "new").write_bytes(bytes([byte]) * (5 << 20))
        (tmp_path / "new").replace(tmp_path / "file")
        digests += [digest([tmp_path / "file"]), digest([tmp_path / "file"])]
    assert len(set(digests[:4])) == 1 and digests[3] != digests[4] == digests[5]


@pytest.mark.parametrize("name", [*SETTINGS, "model.safetensors"])
def test_a_missing_or_cut_file_is_refused_by_its_name(model_folder, tmp_path, name):
    file = shutil.copytree(model_folder, tmp_path / "copy") / name
    for damage in (lambda: file.write_bytes(file.read_bytes()[:-9]), file.unlink):
        damage()
        for load in (load_model, lambda folder: Captioner(folder, backend="onnx")):
            with pytest.raises((OSError, InputError), match=name):
                load(file.parent)


def test_a_folders_graph_gives_the_rows_of_the_torch_decoder_whatever_the_batch(model_folder, monkeypatch):
    captioner = Captioner(model_folder, backend="onnx")
    rows = captioner(IMAGES, details=True)
    assert "_torch" not in vars(captioner) and len({row["caption"] for row in rows}) > 1
    for row, expected in zip(rows, captioner(IMAGES, use_cache=False, details=True), strict=True):
        assert list(row) == list(expected) and row == pytest.approx(expected, abs=1e-4)
    assert "_torch" in vars(captioner)
    monkeypatch.setattr(sessions, "available_cores", lambda: 3)
    assert captioner(IMAGES[::-1], details=True)[::-1] == [captioner(each, details=True)[0] for each in IMAGES] == rows


def test_own_names_are_exported_with_the_decoder_and_share_the_backbone(tmp_path):
    tower = make_text_backbone(tmp_path / "tower")
    folder = saved(make_open_model(backbone_name=str(tower)), tmp_path / "model")
    names = [f"{colour} {thing}" for colour in ("blue", "yellow") for thing in ("ball", "cube", "Zürich floor")]
    plain, named = Captioner(folder), Captioner(folder, names=names, backend="onnx")
    found = [row["keywords"] for row in named(IMAGES, keywords=4)]
    assert found == [row["keywords"] for row in named(IMAGES, keywords=4, use_cache=False)]
    assert set(names) & {name for keywords in found for name in keywords} and named.identity != plain.identity
    model, processor = load_model(folder, "cpu")
    use_onnx(model, processor)
    assert model.backbone.engine.graph.path == named._onnx.backbone.path


def test_an_adapter_is_merged_with_a_bundled_base_from_another_machine(model_folder, tmp_path, monkeypatch):
    needs("peft")
    import peft

    model, processor = load_model(model_folder, "cpu")
    settings = peft.LoraConfig(r=2, target_modules=["mlp_in", "q_proj"], init_lora_weights=False)
    tuned = peft.get_peft_model(model, settings).eval()
    tuned.peft_config["default"].base_model_name_or_path = f"/elsewhere/models/boficap-{'0' * 16}"
    tuned.save_pretrained(tmp_path, save_embedding_layers=False)
    monkeypatch.setattr(bundled, "default_model", lambda name: str(model_folder))
    ids = tuned.generate(**processor(images=IMAGES, return_tensors="pt"))
    captions = [{"caption": text} for text in processor.batch_decode(ids, skip_special_tokens=True)]
    assert Captioner(tmp_path, device="cpu")(IMAGES) == captions != Captioner(model_folder, device="cpu")(IMAGES)


def test_an_autoregressive_model_has_the_int8_backbone_and_is_not_exported(is_large, tmp_path):
    folder = saved(make_babbler("caption_transformer"), tmp_path / "model")
    captioner = Captioner(folder, device="cpu")
    assert captioner(IMAGES[0], num_beams=2)[0]["caption"] and captioner._torch.backbone.engine is not None
    with pytest.raises(InputError, match="cannot be exported"):
        export(folder, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_auto_falls_back_with_one_warning_where_onnx_raises(is_large, model_folder, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("HF_CAPTION_CACHE", str(tmp_path))
    monkeypatch.setattr(logging.getLogger("hf_caption"), "level", logging.WARNING)
    expected = Captioner(model_folder, backend="torch", device="cpu")(IMAGES)
    with monkeypatch.context() as patch:
        patch.setattr(runtime, "_export", lambda *_: 1 / 0)
        assert Captioner(model_folder, device="cpu")(IMAGES) == expected
        with pytest.raises(ZeroDivisionError):
            Captioner(model_folder, backend="onnx")
    monkeypatch.setattr(decoder_graph, "decoder_graph", lambda *_: 1 / 0)
    assert "caption" in Captioner(model_folder, device="cpu")(IMAGES)[0]
    assert [message.split(" runs in PyTorch")[0] for message in caplog.messages] == ["The model", "The decoder"]


def test_a_warm_cache_is_only_read_and_a_damaged_graph_is_remade_or_named(model_folder, tmp_path, monkeypatch):
    expected = Captioner(model_folder, backend="onnx")(IMAGES)
    cache = tmp_path / "onnx"
    shutil.copytree(Path(os.environ["HF_CAPTION_CACHE"], "onnx"), cache, ignore=shutil.ignore_patterns("*.lock"))
    monkeypatch.setenv("HF_CAPTION_CACHE", str(tmp_path))
    before, captioner = sorted(tmp_path.rglob("*")), Captioner(model_folder, backend="onnx")
    assert captioner(IMAGES) == expected and captioner(IMAGES[0], mode="sa") and sorted(tmp_path.rglob("*")) == before
    graph = captioner._onnx.backbone.path
    graph.write_bytes(b"")
    assert Captioner(model_folder, backend="onnx")(IMAGES) == expected
    graph.write_bytes(graph.read_bytes()[:999])
    with pytest.raises(OSError, match=f"{graph.name} is damaged"):
        Captioner(model_folder, backend="onnx")(IMAGES)


@pytest.mark.parametrize("backend", ["onnx", "torch"])
def test_a_captioner_pickles_and_works_in_two_processes(model_folder, backend):
    needs("datasets")
    import datasets

    captioner = Captioner(model_folder, backend=backend, device="cpu")
    fresh, rows = pickle.dumps(captioner), captioner(IMAGES)
    assert pickle.dumps(captioner) == fresh and len(fresh) < 1000 and pickle.loads(fresh)(IMAGES) == rows
    dataset = datasets.Dataset.from_dict({"image": IMAGES})
    done = dataset.map(lambda example: captioner(example["image"])[0], num_proc=2)
    assert list(done["caption"]) == [row["caption"] for row in rows]


def test_the_models_are_registered_when_one_of_their_own_files_brings_in_transformers():
    code = """if True:
        import sys, hf_caption
        hf_caption.Captioner, hf_caption.inference.caption, hf_caption.evaluation, hf_caption.ImageError
        assert not {"torch", "transformers"} & sys.modules.keys()
        hf_caption.VisconConfig
        from transformers import AutoConfig
        assert type(AutoConfig.for_model("boficap")) is hf_caption.BoFiCapConfig
        assert all(getattr(hf_caption, name) for name in hf_caption.__all__) and not hasattr(hf_caption, "other")
    """
    python("-c", code, cwd=ROOT)


def test_int8_weights_cannot_overflow_in_pairs_and_use_more_than_7_bits():
    weight = np.random.default_rng(0).standard_t(4, (64, 301)).astype(np.float32)
    levels, scale = quantize(weight)
    wide = levels.astype(int)
    assert np.abs(wide[:-1:2] + wide[1::2]).max() * 255 < 2**15 and np.abs(wide).max(0).mean() > 110
    assert (np.abs(wide * scale - weight.T) <= 0.501 * scale).all()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"grid_size": 0, "kept_patches": [9]},
        {"vision_config": ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[1])},
    ],
    ids=["siglip", "merged", "resnet"],
)
def test_onnx_gives_nearly_the_same_features_whatever_the_batch(settings, processor, monkeypatch):
    model, pixels = make_model("boficap", **settings), torch.randn(5, 3, 32, 32)
    exact, name = model.get_image_features(pixels), model.backbone.fingerprint()
    use_onnx(model, processor)
    found = model.get_image_features(pixels)
    cosines = torch.cosine_similarity(found, exact, dim=2)
    assert cosines.median() > 0.999 and cosines.min() > 0.98  # rounding can change which patches merge
    assert torch.equal(found[3:4], model.get_image_features(pixels[3:4]))
    assert model.backbone.fingerprint() != name, "its features need a cache of their own"
    monkeypatch.setattr(runtime, "_export", None)  # it is made once
    use_onnx(model, processor)


@pytest.mark.parametrize("kept_patches", [None, [9]])
@pytest.mark.filterwarnings("ignore:`gradient_checkpointing_enable`")
def test_an_unfrozen_backbone_learns_the_same_with_checkpointing(kept_patches):
    model, pixels = make_model("boficap", grid_size=0, kept_patches=kept_patches), torch.randn(2, 3, 32, 32)
    assert not model.train().get_image_features(pixels).requires_grad and not model.backbone.training
    weight, passes = model.backbone.requires_grad_(True).model.embeddings.patch_embedding.weight, []
    model.backbone.model.encoder.layers[0].layer_norm1.register_forward_pre_hook(lambda *_: passes.append(1))
    plain = torch.autograd.grad(model.train().get_image_features(pixels).square().sum(), weight)
    model.gradient_checkpointing_enable()
    torch.testing.assert_close(torch.autograd.grad(model.get_image_features(pixels).square().sum(), weight), plain)
    assert plain[0].any() and len(passes) == 3


def test_a_change_in_transformers_renaming_costs_one_warning(monkeypatch, caplog):
    monkeypatch.delattr(registration.pipelines, "_resolve_deprecated_task")
    registration._keep_image_to_text()
    assert len(caplog.messages) == 1 and 'pipeline("hf-caption")' in caplog.messages[0]

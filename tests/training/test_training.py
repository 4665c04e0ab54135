"""Recipes, stages, resuming and fine-tuning, in one process."""

import json
import random

import pytest
import torch
from helpers import FAMILIES, SIZES, cli, make_model, make_processor, make_shapes
from huggingface_hub import ModelCard
from safetensors.torch import load_file

from hf_caption.core.tokens import EOS, UNK
from hf_caption.data import load_captions
from hf_caption.data.features import FeatureCache, load_features, save_features
from hf_caption.evaluation import evaluate
from hf_caption.hub.bundled import load_model
from hf_caption.inference import caption
from hf_caption.training import CaptionCollator, run, student, train
from hf_caption.training.alignment import align
from hf_caption.training.building import grown_model, make_config
from hf_caption.training.examples import Example, PhotoView
from hf_caption.training.loop import checkpoint, machine
from hf_caption.training.loop.objectives import CrossEntropy, SelfCritical, make_objective
from hf_caption.training.loop.rewards import Reward
from hf_caption.training.loop.stages import StageRunner, learning_rate
from hf_caption.training.loop.validation import Validation
from hf_caption.training.recipe import Stage, load_recipe, read_overrides, recipe_names

SCST = {"objective": "scst", "captions_per_image": 3, "learning_rate": 1e-3}


def record(folder):
    return json.loads((folder / "training.json").read_text())


def same_weights(first, second):
    first, second = load_file(first / "model.safetensors"), load_file(second / "model.safetensors")
    return all(torch.equal(first[name], second[name]) for name in first)


def interrupt_at(monkeypatch, stage, step):
    original = StageRunner._step

    def interrupted(self, name, *arguments):
        if (name, self.checkpoint.progress.step) == (stage, step):
            raise KeyboardInterrupt
        return original(self, name, *arguments)

    monkeypatch.setattr(StageRunner, "_step", interrupted)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_learns_and_ends_as_its_best_checkpoint(family, recipe, shapes, tmp_path):
    folder = train(recipe(family, {"human": {"epochs": 25, "learning_rate": 1e-2}}), shapes, tmp_path / "run")
    assert next(caption(shapes / "47.png", model=folder))["caption"].startswith("a yellow ball is on the green floor")
    best = max(row["cider"] for row in record(folder)["history"])
    assert evaluate(shapes, model=folder, split="val", meteor=False)["cider"] == pytest.approx(best)
    results = ModelCard.load(folder / "README.md").data.eval_results
    assert {result.metric_type: result.metric_value for result in results}["cider"] == round(best, 2)


def test_data_sets_mix_and_a_finished_run_is_not_trained_again(recipe, shapes, tmp_path, capsys):
    cubes = make_shapes(tmp_path / "cubes", count=24, noun="cube")
    command = ("train", "--recipe", recipe(), "--data", shapes, "--data", cubes, "--output", tmp_path / "run")
    command += ("--set", "epochs=1", "--set", "stages.human.learning_rate=1e-3", "--set", "tensorboard=true")
    status, out, err = cli(capsys, *command)
    assert (status, out) == (0, f"{tmp_path / 'run'}\n") and "validation CIDEr" in err
    assert record(tmp_path / "run")["training_images"] == {"shapes": 32, "cubes": 8}
    assert {"ball", "cube"} <= set(load_model(tmp_path / "run")[0].config.vocabulary)
    assert list((tmp_path / "run" / "training" / "tensorboard").glob("events*"))
    status, _, err = cli(capsys, *command)
    assert status == 0 and "validation CIDEr" not in err


@pytest.fixture(scope="module")
def all_stages(recipe, shapes, tmp_path_factory):
    """A recipe with a teacher and every kind of stage, and the folder of its unbroken run."""
    teacher = recipe("caption_transformer", {"teach": {}}, generation={"num_beams": 2})
    stages = {"human": {"epochs": 1}, "distill": {"teacher_captions": 2, "epochs": 1, "accumulation": 2}, "scst": SCST}
    path = recipe("boficap", stages, teacher=str(teacher), start_from="teacher", checkpoint_minutes=0)
    return path, train(path, shapes, tmp_path_factory.mktemp("unbroken") / "run")


@pytest.mark.parametrize(
    ("stage", "step"), [("teach", 5), ("human", 0), ("human", 2), ("distill", 3), ("scst", 0), ("scst", 6)]
)
def test_a_run_resumes_in_any_stage(stage, step, all_stages, shapes, tmp_path, monkeypatch):
    path, unbroken = all_stages
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_at(patch, stage, step)
        train(path, shapes, tmp_path / "run")
    resumed = train(path, shapes, tmp_path / "run")
    assert record(resumed)["history"] == record(unbroken)["history"]
    assert same_weights(resumed, unbroken)


def test_an_inherited_encoder_is_fitted_to_other_features(tmp_path):
    source, model = make_model("boficap").encoder, make_model("boficap").encoder
    theirs = torch.randn(2000, 5, 16)
    ours = 3 * theirs.roll(1, dims=2) + 1
    source.calibrate(theirs)
    model.calibrate(ours)
    files = [[tmp_path / f"{side}-{index}.npy" for index in range(2000)] for side in ("ours", "theirs")]
    for paths, features in zip(files, (ours, theirs), strict=True):
        for path, one in zip(paths, features.numpy(), strict=True):
            save_features(path, one)

    def distance():
        return (model(ours, None).states - source(theirs, None).states).abs().mean()

    before = distance()
    align(model, source, *files)
    assert distance() < 0.2 * before


@pytest.mark.parametrize(("size", "aligned"), [(32, False), (24, True)])
def test_a_start_is_aligned_only_if_its_features_differ(
    size, aligned, all_stages, recipe, shapes, tmp_path, monkeypatch
):
    calls = []
    monkeypatch.setattr(student, "align", lambda *args: calls.append(align(*args)))
    overrides = {"start_from": str(all_stages[1]), "image_size": size, "epochs": 1}
    train(recipe(), shapes, tmp_path / "run", overrides=overrides)
    assert len(calls) == aligned


def test_distillation_gives_the_teachers_captions_of_images_and_blends(
    all_stages, recipe, shapes, tmp_path, monkeypatch
):
    folder = all_stages[1] / "training" / "teacher"
    teacher, photos = load_model(folder), [shapes / f"{index}.png" for index in range(32)]
    files = FeatureCache(*teacher).find(load_captions(shapes)["train"])

    def examples(**settings):
        found, stage = [], {"teacher_captions": 2, "human_passes": 0, "max_steps": 1} | settings
        monkeypatch.setattr(run, "make_objective", lambda *given: found.extend(given[2]) or make_objective(*given))
        train(recipe(stages={"distill": stage}, teacher=str(folder)), shapes, tmp_path / str(len(settings)))
        return found

    found = examples()
    assert [" ".join(each.captions[0]) for each in found[:32]] == [
        row["caption"] for row in caption(photos, model=folder, backend="torch")
    ]
    for view in (each.view for each in found[32:]):
        assert view.other != view.features and 0 < view.share <= 0.5
        assert files.index(view.other) % 8 == files.index(view.features) % 8, "a partner has the same two colours"
        expected = (1 - view.share) * load_features(view.features) + view.share * load_features(view.other)
        torch.testing.assert_close(view.load(), expected)
    hypotheses = examples(blend=False)
    assert hypotheses[::2] == found[:32]
    assert all(
        first.captions != second.captions for first, second in zip(hypotheses[::2], hypotheses[1::2], strict=True)
    )


def test_a_resume_with_other_settings_is_refused_by_name(recipe, shapes, tmp_path, monkeypatch):
    path, run = recipe(stages={"human": {}, "scst": SCST}, checkpoint_minutes=0), tmp_path / "run"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_at(patch, "human", 2)
        train(path, shapes, run)
    for overrides, message in (
        ({"stages.human.batch_size": 4}, "stages.human.batch_size was 8 and is now 4"),
        ({"model.max_words": 9}, "model.max_words was None and is now 9"),
    ):
        with pytest.raises(ValueError, match=message):
            train(path, shapes, run, overrides=overrides)
    with pytest.raises(ValueError, match="data was"):
        train(path, make_shapes(tmp_path / "cubes", noun="cube"), run)
    train(path, shapes, run, overrides={"stages.scst.epochs": 1})  # a stage may change until it starts
    assert [row["stage"] for row in record(run)["history"]] == ["human", "human", "scst"]


def test_a_full_disk_leaves_the_last_good_checkpoint(all_stages, shapes, tmp_path, monkeypatch):
    path, unbroken = all_stages
    save, saves = checkpoint.save_file, []

    def fill_up(tensors, file, metadata):
        saves.append(file)
        if len(saves) < 15:
            return save(tensors, file, metadata)
        file.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="last checkpoint is kept"):
        patch.setattr(checkpoint, "save_file", fill_up)
        train(path, shapes, tmp_path / "run")
    assert not saves[-1].exists()
    assert checkpoint.Checkpoint.open(tmp_path / "run" / "training" / "checkpoint.safetensors").progress.finished == [
        "human"
    ]
    assert same_weights(train(path, shapes, tmp_path / "run"), unbroken)


def test_a_diverging_stage_stops_early_and_the_best_checkpoint_is_kept(recipe, shapes, tmp_path, caplog):
    stages = {"human": {"epochs": 8}, "scst": SCST | {"learning_rate": 10.0, "epochs": 9, "patience": 2}}
    folder = train(recipe("caption_transformer", stages), shapes, tmp_path / "run")
    assert [row["stage"] for row in record(folder)["history"]].count("scst") == 2
    assert "The stage scst has collapsed" in caplog.text
    assert same_weights(
        folder, train(recipe("caption_transformer", {"human": {"epochs": 8}}), shapes, tmp_path / "plain")
    )


@pytest.mark.parametrize(("keeps_last", "kept"), [(False, 1), (True, 3)])
def test_a_stage_may_keep_its_last_epoch_unless_that_collapsed(recipe, shapes, tmp_path, monkeypatch, keeps_last, kept):
    ciders = iter([60.0, 40.0, 45.0, 5.0])
    monkeypatch.setattr(Validation, "scores", lambda _: {"cider": next(ciders), "scores": {}})
    stages = {"human": {"epochs": 4, "keeps_last": keeps_last}}
    assert record(train(recipe("caption_transformer", stages), shapes, tmp_path / "run"))["best"]["epoch"] == kept


def test_a_step_whose_gradient_is_not_finite_is_skipped(recipe, shapes, tmp_path, monkeypatch, caplog):
    forward, scales = CrossEntropy.forward, iter([torch.nan])
    monkeypatch.setattr(CrossEntropy, "forward", lambda *given: (forward(*given)[0] * next(scales, 1), {}))
    folder = train(recipe(precision="bf16"), shapes, tmp_path / "run")
    assert "Step 1 of human is skipped" in caplog.text
    assert all(weight.isfinite().all() for weight in load_model(folder)[0].parameters())


@pytest.fixture
def toy_examples(tmp_path):
    texts = ["a red bus", "the dog runs", "green grass is", "café on road"]
    for index in range(4):
        save_features(tmp_path / f"{index}.npy", torch.randn(5, 16).numpy())
    return [Example(PhotoView(tmp_path / f"{index}.npy"), [tuple(text.split())]) for index, text in enumerate(texts)]


@pytest.mark.parametrize("family", FAMILIES)
def test_scst_raises_the_reward(family, toy_examples):
    model = make_model(family, max_words=4)
    objective = SelfCritical(model, Stage(epochs=1, batch_size=4, learning_rate=1, captions_per_image=16), toy_examples)
    optimizer, rewards = torch.optim.Adam([w for w in model.parameters() if w.requires_grad], 3e-3), []
    for _ in range(50):
        loss, figures = objective(objective.load(toy_examples, random.Random(0)))
        rewards.append(torch.stack([value for name, value in figures.items() if name.endswith("reward")]))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    assert (torch.stack(rewards[-5:]).mean(0) > 1.5 * torch.stack(rewards[:5]).mean(0)).all()


def test_the_reward_counts_the_end_and_faults(toy_examples, monkeypatch):
    def objective(**penalties):
        return SelfCritical(
            make_model("caption_transformer"), Stage(epochs=1, batch_size=1, learning_rate=1, **penalties), toy_examples
        )

    def rewards(samples, **penalties):
        reward = objective(**penalties).reward
        return reward(torch.tensor([samples]), reward.targets(toy_examples[:1]))[0].tolist()

    samples = [[4, 5, 7, EOS], [4, 5, 7, 0], [4, 4, EOS, 0]]
    ended, open_ended, faulty = rewards(samples)
    assert ended == pytest.approx(10) and open_ended < ended
    penalised = rewards(samples, fault_penalty=1, novelty_penalty=0.1)
    assert penalised == pytest.approx([ended, open_ended, faulty - 2 - 0.3])
    dog = [[4, 5, 8, EOS]]
    plain, strict = (rewards(samples[:1] + dog, invention_penalty=each) for each in (0, 1))
    assert strict == pytest.approx([plain[0], plain[1] - 1]), "the photo has a bus, and no dog"
    monkeypatch.setattr(Reward, "forward", lambda _, samples, __: torch.ones(samples.shape[:2]))
    assert objective()(objective().load(toy_examples, random.Random(0)))[0] == 0, "equal rewards teach nothing"


def test_the_collator_cuts_long_captions_without_an_end_token(caplog):
    captions = [("a", "zebra", *["on", "the", "road"] * 200), ("a", "dog")]
    model = make_model("boficap", max_boxes=3)
    collator = CaptionCollator(make_processor(model), "chunks")
    with caplog.at_level("INFO", "hf_caption"):
        collator.prepare(captions)
    assert "1 of 2 different captions are cut at 10 words" in caplog.text
    batch = collator.text_batch(captions)
    assert batch["labels"].tolist() == [[4, UNK, *[10, 11, 13] * 2, 10, 11], [4, 8, EOS, *[-100] * 7]]
    inputs = {"image_features": torch.randn(2, 5, 16), "labels": batch["labels"]}
    last_box_takes_the_rest = model(**inputs, boxes=["NP:2 CP:1 NP:7", "NP:2"])
    assert model(**inputs | batch).loss == last_box_takes_the_rest.loss


@pytest.mark.parametrize(("launched", "expected"), [("no", "no"), ("fp16", "fp16")])
def test_the_launchers_precision_is_honoured(launched, expected, tmp_path, monkeypatch):
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", launched)
    assert machine._mixed_precision("auto", tmp_path, torch.device("cpu")) == expected


def test_a_run_takes_its_device_and_waits_long_for_a_process_that_works_alone(recipe, tmp_path):
    settings = load_recipe(recipe())
    with machine.make_accelerator(settings, tmp_path, "cpu") as accelerator:
        assert accelerator.device.type == "cpu" and accelerator.init_handler.timeout.total_seconds() >= 12 * 3600
    with pytest.raises(ValueError, match="Cannot use the device"), machine.make_accelerator(settings, tmp_path, "tpu"):
        pass


def test_fine_tuning_keeps_the_old_weights_and_learns_new_words(model_folder, tmp_path):
    old, processor = load_model(model_folder)
    grown, _ = grown_model((old, processor), load_recipe("finetune"), [["a", "zebra"]])
    assert grown.config.vocabulary == [*old.config.vocabulary, "zebra"]
    assert all(torch.equal(grown.state_dict()[name][: len(value)], value) for name, value in old.state_dict().items())

    data, overrides = (
        make_shapes(tmp_path / "data", noun="Glühbirne"),
        {"epochs": 25, "learning_rate": 1e-2, "parser": "chunks"},
    )
    folder = train("finetune", data, tmp_path / "run", from_model=model_folder, overrides=overrides)
    assert "glühbirne" in next(caption(data / "47.png", model=folder))["caption"]


def test_the_users_folder_is_never_overwritten(recipe, shapes, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(ValueError, match="not empty"):
        train(recipe(), shapes, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["README.md"]


@pytest.mark.parametrize("name", recipe_names())
def test_bundled_recipes_are_valid(name):
    settings = load_recipe(name)
    assert name == "finetune" or settings.shrink_from or make_config(settings.model).model_type in FAMILIES


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("epoch=3", "epoch: no such setting"),
        ("stages.human.batch_size=0", "stages.human.batch_size: .*greater"),
        ("model.hiden_size=8", "model.hiden_size"),
        (f"model.hidden_size={SIZES['hidden_size'] + 1}", "multiple of num_attention_heads"),
        ("model.dropout=lots", "dropout"),
        ("teacher_captions=2", "needs a teacher"),
        ("generation.num_beams=3", "cannot honour num_beams"),
        ("epochs", "key=value"),
    ],
)
def test_a_wrong_setting_is_named(setting, message, recipe, shapes, tmp_path):
    with pytest.raises(ValueError, match=message):
        train(recipe(), shapes, tmp_path / "run", overrides=read_overrides([setting]))


def test_schedules():
    noam = load_recipe("transformer-coco").stages["human"]
    for step in (1, 20_000, 80_000):
        assert learning_rate(noam, step - 1, 10**6) == pytest.approx(
            512**-0.5 * min(step**-0.5, step * 20_000**-1.5), rel=1e-3
        )
    linear = Stage(epochs=1, batch_size=1, learning_rate=6, warmup_steps=2)
    assert [learning_rate(linear, step, 8) for step in range(8)] == [3, 6, 6, 5, 4, 3, 2, 1]

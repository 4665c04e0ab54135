"""Training as any transformers model trains: the processor's batch, `Trainer`, `Seq2SeqTrainer` and LoRA."""

import copy
import random
import re
import shutil
import sys
from pathlib import Path

import pytest
import torch
from accelerate.state import AcceleratorState
from helpers import FAMILIES, make_model, make_open_model, make_processor, needs, noise
from transformers import AutoModel, AutoProcessor, Seq2SeqTrainer, Seq2SeqTrainingArguments

import hf_caption
from hf_caption.training import CaptionCollator
from hf_caption.training.examples import Example
from hf_caption.training.loop.objectives import CrossEntropy
from hf_caption.training.recipe import Stage

TEXTS = ["A red bus is on the road.", "the dog runs", "a dog runs on the green grass " * 3, "a café"]
PHOTOS = [noise(seed) for seed in range(4)]
NO_RANDOMNESS = {"dropout": 0.0, "feature_dropout": 0.0}


@pytest.fixture(autouse=True)
def _fresh_accelerate():
    AcceleratorState._reset_state(reset_partial_state=True)


@pytest.fixture(params=[*FAMILIES, "open boficap", "open caption_transformer"])
def model(request):
    family = request.param.removeprefix("open ")
    settings = NO_RANDOMNESS | ({"reveal_rate": 0.0, "length_hint_rate": 0.0} if family == "boficap" else {})
    if family == request.param:
        return make_model(family, **settings)
    return make_open_model(family, **settings | ({"fill_modes": ["na"]} if family == "boficap" else {}))


def batch_of(processor, **settings):
    return processor(images=PHOTOS, text=TEXTS, return_tensors="pt", **settings)


def trainer_of(model, folder, **settings):
    batch = batch_of(make_processor(model), padding="max_length")
    rows = [{key: value[row] for key, value in batch.items()} | {"labels": batch["input_ids"][row]} for row in range(4)]
    settings = {"per_device_train_batch_size": 2, "save_strategy": "no", "use_cpu": True, "report_to": []} | settings
    arguments = Seq2SeqTrainingArguments(folder, predict_with_generate=True, disable_tqdm=True, **settings)
    return Seq2SeqTrainer(model, arguments, train_dataset=rows, eval_dataset=rows)


def test_the_processors_batch_trains_however_it_is_padded(model):
    processor = make_processor(model)
    plain, padded = batch_of(processor), batch_of(processor, padding="max_length", max_length=64)
    assert batch_of(processor, padding="max_length")["input_ids"].shape == (4, 11)
    loss = model(**plain, labels=plain["input_ids"]).loss
    labels = padded["input_ids"].masked_fill(padded["attention_mask"] == 0, -100)
    torch.testing.assert_close(model(**padded, labels=labels, return_dict=False)[0], loss)
    assert model(**plain).loss is None and len(model(**plain).logits) == 4
    labels[:, 0] = -100
    assert model(**padded, labels=labels).loss != loss


def test_trainer_and_our_loop_give_one_loss(model, tmp_path):
    class Features:
        def __init__(self, photo):
            self.load = lambda: model.get_image_features(processor(images=photo, return_tensors="pt").pixel_values)[0]

    processor = make_processor(model)
    examples = [
        Example(Features(photo), [tuple(processor.split(text))]) for photo, text in zip(PHOTOS, TEXTS, strict=True)
    ]
    stage = Stage(epochs=1, batch_size=4, learning_rate=1, captions_per_image=1)
    objective = CrossEntropy(model, stage, CaptionCollator(processor, "chunks"))
    ours, _ = objective(objective.load(examples, random.Random(0)))
    theirs = trainer_of(model, tmp_path, max_steps=1, per_device_train_batch_size=4).train().training_loss
    assert theirs == pytest.approx(ours.item(), rel=1e-4)


def test_a_trainer_resumes_and_predicts_what_generate_does(model, tmp_path):
    settings = {"max_steps": 3, "save_strategy": "steps", "save_steps": 2, "learning_rate": 1e-2}
    other = copy.deepcopy(model)
    trainer_of(model, tmp_path, **settings).train()
    trainer = trainer_of(other, tmp_path / "resumed", per_device_eval_batch_size=2, **settings)
    trainer.train(str(tmp_path / "checkpoint-2"))
    torch.testing.assert_close(other.state_dict(), model.state_dict())

    processor = make_processor(model)
    expected = model.eval().generate(**processor(images=PHOTOS, return_tensors="pt"))
    predicted = trainer.predict(trainer.eval_dataset).predictions.clip(0)
    trainer.save_model()  # predicting has filled its generation config with transformers' defaults
    saved = AutoModel.from_pretrained(tmp_path / "resumed").generate(**processor(images=PHOTOS, return_tensors="pt"))
    decoded = [processor.batch_decode(ids, skip_special_tokens=True) for ids in (expected, predicted, saved)]
    assert decoded[0] == decoded[1] == decoded[2]


@pytest.mark.filterwarnings("ignore:.*gradient_checkpointing.* is deprecated")
def test_an_unfrozen_backbone_gets_the_same_gradients_under_checkpointing(model):
    batch, found = batch_of(make_processor(model)), []
    model.train().backbone.requires_grad_(True)
    for _ in range(2):
        model.zero_grad()
        model(**batch, labels=batch["input_ids"]).loss.backward()
        found.append({name: weight.grad for name, weight in model.named_parameters()})
        model.gradient_checkpointing_enable()
    assert found[0]["backbone.model.embeddings.patch_embedding.weight"].abs().sum() > 0
    assert model.is_gradient_checkpointing
    torch.testing.assert_close(*found)


def test_unknown_words_are_reported_and_the_remedy_works(model, tmp_path, caplog):
    processor, inputs = make_processor(model), {"images": PHOTOS[0], "text": "a zebra", "return_tensors": "pt"}
    processor(**inputs)
    assert "became <unk>, and cannot be learned: zebra" in caplog.text
    before = model.get_input_embeddings().weight.clone()
    assert processor.add_words(["A Zebra!"]) == ["zebra"]
    assert torch.equal(model.resize_token_embeddings(len(processor.tokenizer), 8).weight[: len(before)], before)
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    model, batch = AutoModel.from_pretrained(tmp_path), AutoProcessor.from_pretrained(tmp_path)(**inputs)
    assert batch["input_ids"][0, 1] == len(before)
    model(**batch, labels=batch["input_ids"]).loss.backward()
    assert model.words.bias.grad[len(before)] < 0


def test_the_collator_says_what_its_rows_lack(boficap):
    with pytest.raises(hf_caption.InputError, match="remove_unused_columns=False"):
        CaptionCollator(make_processor(boficap), "chunks")([{}])


def test_the_manuals_examples_run_and_the_adapter_opens_elsewhere(shapes, tmp_path, monkeypatch):
    needs("peft")
    page = (Path(__file__).parents[2] / "docs" / "fine-tuning.md").read_text(encoding="utf-8")
    _, trainer_example, lora_example = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(trainer_example.splitlines()) <= 30
    monkeypatch.chdir(tmp_path)
    shutil.copytree(shapes, "my-photos")
    start = make_open_model()
    for machine in ("here", "there"):
        start.save_pretrained(machine)
        make_processor(start).save_pretrained(machine)
    monkeypatch.setattr(hf_caption, "default_model", iter(["here", "here", "there"]).__next__)

    exec(trainer_example, names := {})
    assert "ball" in AutoProcessor.from_pretrained("runs/mine").tokens()
    exec(trainer_example.split("arguments =")[0], names)
    train, load = lora_example.split("# On any machine:")
    exec(train, names)
    shutil.rmtree("here")
    exec(load, names)
    lora, batch = names["lora"].eval(), batch_of(names["processor"])
    assert all(weight.abs().sum() > 0 for name, weight in lora.named_parameters() if re.search("q_proj.lora_B", name))
    torch.testing.assert_close(names["model"](**batch).logits, lora(**batch).logits, atol=1e-3, rtol=0)


@pytest.mark.parametrize("learns", [False, True])
def test_the_copies_that_data_parallel_makes_train_as_the_model_does(model, learns, monkeypatch):
    """torch's own `replicate`, with both of its devices the CPU."""
    replicating = sys.modules["torch.nn.parallel.replicate"]
    monkeypatch.setattr(replicating, "_get_device_index", lambda device, _: device)
    monkeypatch.setattr(
        replicating, "_broadcast_coalesced_reshape", lambda tensors, *_, **__: [[each.clone() for each in tensors]] * 2
    )
    model.backbone.requires_grad_(learns)
    batch = batch_of(make_processor(model))
    halves = [{key: value[rows] for key, value in batch.items()} for rows in (slice(2), slice(2, 4))]
    copies = replicating.replicate(model.train(), [0, 1])
    outputs = [each(**half, labels=half["input_ids"]) for each, half in zip(copies, halves, strict=True)]
    torch.testing.assert_close(outputs[0].loss, model(**halves[0], labels=halves[0]["input_ids"]).loss)
    assert len(torch.cat([output.logits for output in outputs])) == 4
    sum(output.loss for output in outputs).backward()
    assert any(weight.grad is not None for weight in model.backbone.parameters()) == learns

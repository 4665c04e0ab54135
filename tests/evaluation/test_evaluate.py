"""`evaluate` on labelled photos, with others' captioners, and among processes."""

import json
from types import SimpleNamespace

import pytest
import transformers
from helpers import VISION, cli, noise

from hf_caption import InputError
from hf_caption.evaluation import captioning, evaluate, score

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "dog", "bus", "runs", "<image>"]
TEXT = {"vocab_size": len(WORDS), "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
TEXT |= {"num_attention_heads": 2, "pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}


@pytest.fixture
def labelled(tmp_path):
    (tmp_path / "test").mkdir()
    for index in range(5):
        noise(index).save(tmp_path / f"test/{index}.png")
    (tmp_path / "test/3.png").write_text("broken")
    labels = ["pug\tdog|animal", "<b>bus</b>|coach\tvehicle", "cat\t", "owl\tbird", "\t", "lost\t"]
    rows = [f"test/{index}.png\t{label}\n" for index, label in enumerate(labels)]
    (tmp_path / "test.tsv").write_text("".join(["image\tnames\tkinds\n", *rows]))
    return tmp_path


def test_scores_of_labelled_photos(labelled):
    predictions = {"0.png": "two dogs", "1.png": "a red coach", "2.png": "a dog dog", "3.png": "owls"}
    scores = score(predictions, labelled, subset=True, intervals=True, compare=dict.fromkeys(predictions, "a"))
    assert [scores[name] for name in ("named", "named_kind", "repeat_rate", "images")] == [50, 75, 25, 4]
    assert scores["intervals"]["named"][0] < 50 < scores["intervals"]["named"][1]
    assert scores["comparison"]["named_kind"]["difference"] == 75


def test_labelled_photos_are_found_three_ways_and_reported(labelled, model_folder, capsys):
    output, report = labelled / "out.json", labelled / "out.html"
    arguments = "evaluate", "--model", model_folder, "--device", "cpu", "--intervals", "--data"
    status, out, err = cli(capsys, *arguments, labelled, "--output", output, "--report", report)
    assert status == 0 and "% with its kind" in out and "CIDEr" not in out
    assert "5.png" in err and "3.png" in err
    assert cli(capsys, *arguments, labelled / "test")[1] == cli(capsys, *arguments, labelled / "test.tsv")[1] == out
    assert [row["image_id"] for row in json.loads(output.read_text())] == ["test/0.png", "test/1.png", "test/2.png"]
    assert score(output, labelled, subset=True) == evaluate(labelled, model=model_folder)
    page = report.read_text()
    assert "named_kind" in page and "kinds: dog, animal" in page and "&lt;b&gt;bus" in page


def test_limit_takes_the_first_images(shapes, model_folder, tmp_path):
    scores = evaluate(shapes, model=model_folder, limit=3, meteor=False, output=tmp_path / "out.json")
    assert [row["image_id"] for row in json.loads((tmp_path / "out.json").read_text())] == [
        "41.png",
        "42.png",
        "43.png",
    ]
    assert scores["images"] == 3 and "invented" in scores
    for destination in ("output", "report"):
        with pytest.raises(InputError, match="exists and is not"):
            evaluate(shapes, model=model_folder, **{destination: shapes / "captions.csv"})


def save_blip(folder, tokenizer):
    text = TEXT | {"encoder_hidden_size": 16, "sep_token_id": 3}
    config = transformers.BlipConfig(text_config=text, vision_config=VISION)
    transformers.BlipForConditionalGeneration(config).save_pretrained(folder)
    images = transformers.BlipImageProcessorPil(size={"height": 32, "width": 32})
    transformers.BlipProcessor(images, tokenizer).save_pretrained(folder)


def save_vit_gpt2(folder, tokenizer):
    decoder = transformers.GPT2Config(
        vocab_size=len(WORDS), n_embd=16, n_layer=1, n_head=2, bos_token_id=2, eos_token_id=3
    )
    config = transformers.VisionEncoderDecoderConfig.from_encoder_decoder_configs(
        transformers.ViTConfig(**VISION), decoder
    )
    transformers.VisionEncoderDecoderModel(config).save_pretrained(folder)
    transformers.ViTImageProcessorPil(size={"height": 32, "width": 32}).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def save_chat_model(folder, tokenizer):
    tokenizer.add_special_tokens({"additional_special_tokens": ["<image>"]})
    vision, text = transformers.CLIPVisionConfig(**VISION), transformers.LlamaConfig(**TEXT)
    config = transformers.LlavaConfig(
        vision_config=vision, text_config=text, image_token_index=9, vision_feature_layer=-1
    )
    transformers.LlavaForConditionalGeneration(config).save_pretrained(folder)
    images = transformers.CLIPImageProcessorPil(size={"shortest_edge": 32}, crop_size=32)
    template = "<image> {{ messages[0]['content'][1]['text'] }}"
    transformers.LlavaProcessor(images, tokenizer, patch_size=8, chat_template=template).save_pretrained(folder)


@pytest.mark.parametrize("save", [save_blip, save_vit_gpt2, save_chat_model])
def test_others_captioners(save, labelled):
    folder, output = labelled / "model", labelled / "out.json"
    save(folder, transformers.BertTokenizer(vocab={word: index for index, word in enumerate(WORDS)}))
    settings = {"max_new_tokens": 2, "suppress_tokens": [index for index, word in enumerate(WORDS) if word != "dog"]}
    settings |= {"prompt": "a bus"} if save is save_chat_model else {}
    scores = evaluate(labelled, model=folder, output=output, mode=None, **settings)
    assert [row["caption"] for row in json.loads(output.read_text())] == ["dog dog"] * 3
    assert scores["named_kind"] == pytest.approx(100 / 3)
    with pytest.raises(InputError, match="takes no length"):
        evaluate(labelled, model=folder, length=5)


def test_remote_code_is_never_run(labelled):
    (folder := labelled / "model").mkdir()
    classes = dict.fromkeys(("AutoConfig", "AutoModelForImageTextToText"), "code.Own")
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    (folder / "code.py").write_text("raise SystemExit('It ran.')")
    with pytest.raises(InputError, match="without remote code"):
        evaluate(labelled, model=folder)


@pytest.mark.parametrize("batch_size", [1, 7, 20])
def test_three_processes_take_each_of_22_images_once(batch_size, monkeypatch):
    taken = []
    for rank in range(3):
        state = SimpleNamespace(process_index=rank, num_processes=3, is_main_process=False)
        monkeypatch.setattr(captioning, "PartialState", lambda state=state: state)
        taken += [image for batch in captioning.own_batches(range(22), batch_size) for image in batch]
    assert taken == list(range(22))


@pytest.mark.parametrize(("variable", "value"), [("ACCELERATE_USE_CPU", "true"), ("WORLD_SIZE", "2")])
def test_processes_launched_on_cpus_are_joined(variable, value, monkeypatch):
    monkeypatch.setenv(variable, value)
    monkeypatch.setattr(captioning, "PartialState", dict)
    assert captioning.join_processes("cpu") == {"cpu": True}

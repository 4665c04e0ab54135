"""The benchmarks do the work that they state."""

import functools
import json

import pytest
import torch
import transformers
from helpers import SIZES, VISION, cli, noise

from hf_caption import InputError
from hf_caption.benchmarks import bench, latency, peers, throughput, worker


def test_bench_makes_every_decoder_do_the_stated_work(capsys, monkeypatch):
    monkeypatch.setattr(latency, "_models", functools.partial(latency._models, vocab_size=20, **SIZES))
    runs = latency._runs(latency._models("cpu"), 2)
    for name, bounding_steps, passes in (
        ("boficap na", 6, 1),
        ("boficap sa", 6, 5),
        *((n, 0, 11) for n in latency.BASELINES),
    ):
        model, calls = runs[name].func.__self__, []
        parts = {"decoder": model.decoder, "keys": model.decoder.layers[0].cross_kv}
        parts |= {"bounding": model.bounding.decoder} if bounding_steps else {}
        for part, module in parts.items():
            module.register_forward_hook(lambda *_, part=part, calls=calls: calls.append(part))
        with torch.inference_mode():
            output = runs[name]()
        assert (calls.count("bounding"), calls.count("decoder")) == (bounding_steps, passes)
        assert calls.count("keys") == (11 if "no cache" in name else 1)
        assert not bounding_steps or output.box_lengths.tolist() == [[3, 2, 2, 1, 3]] * 2
    decoders = json.loads(cli(capsys, "bench", "--repeats", 1, "--json")[1])["decoders"]
    speedup = decoders["transformer greedy"]["ms"] / decoders["boficap na"]["ms"]
    assert decoders["boficap na"]["speedup"]["transformer greedy"] == pytest.approx(speedup)
    table = cli(capsys, "bench", "--repeats", 1)[1]
    assert "boficap sa" in table and table.count("viscon-att") == table.count("lstm") == 2


def test_file_to_text_is_timed_in_its_parts(model_folder, tmp_path, monkeypatch):
    class InProcess:
        def __init__(self, command):
            self.measure = functools.partial(worker.measure, worker.load(*json.loads(command[-1])))
            self.close = lambda: None

    def tiny_blip():
        text = VISION | {"vocab_size": 30, "bos_token_id": 1, "sep_token_id": 2}
        config = transformers.BlipConfig(text_config=text, vision_config=VISION)
        return transformers.BlipForConditionalGeneration(config), transformers.BlipImageProcessorPil(size=32)

    monkeypatch.setattr(peers, "_stock_blip", tiny_blip)
    monkeypatch.setattr(throughput, "Worker", InProcess)
    noise(0).save(tmp_path / "a.png")
    result = bench(photos=tmp_path, models=[str(model_folder)], peers=["BLIP-base int8"], repeats=1, device="cpu")
    assert list(result["file_to_text"]) == ["batch 1", "batch 16"]
    for rows in result["file_to_text"].values():
        assert list(rows) == [f"{model_folder}, torch", f"{model_folder}, onnx", "BLIP-base", "BLIP-base int8"]
        ours = rows[f"{model_folder}, onnx"]
        assert ours["speedup_range"] == [ours["speedup"]] * 2 == [rows["BLIP-base"]["ms"] / ours["ms"]] * 2
        assert all(0 < row["backbone_ms"] < row["backbone_ms"] + row["decoder_ms"] < row["ms"] for row in rows.values())


def test_a_timed_process_answers_and_passes_on_its_errors(model_folder, tmp_path):
    noise(0).save(photo := tmp_path / "a.png")
    commands = {"ours": throughput.worker_command(str(model_folder), "onnx")}
    assert throughput.take_turns(commands, [str(photo)], [1], 2)["batch 1"]["ours"][1]["ms"] > 0
    with pytest.raises(InputError, match="absent.png"):
        throughput.take_turns(commands, [str(tmp_path / "absent.png")], [1], 1)

"""The flags and the output that several commands share."""

import json
import os
from argparse import ArgumentParser
from typing import Any

_LABELS = {f"bleu_{n}": f"BLEU-{n}" for n in range(1, 5)}
_LABELS |= {"meteor": "METEOR", "rouge_l": "ROUGE-L", "cider": "CIDEr", "spice": "SPICE"}
_LABELS |= {"repeat_rate": "% with a repeat", "dangling_rate": "% cut short", "unique_rate": "% unique"}


def is_main_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def add_model_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--model", help="a bundled name, a folder or a Hub id (default: boficap)")
    parser.add_argument("--backend", default="torch", help="torch (the default), or onnx for an int8 backbone")
    parser.add_argument("--mode", help="BoFiCap's filling: na, all boxes at once (the default), or sa, a box at a time")
    parser.add_argument("--boxes", help="""BoFiCap's boxes, such as 'NP:3 VP:2 NP:2' or 'NP:"a red bus" VP:2 NP:3'""")
    parser.add_argument("--length", type=int, help="BoFiCap's exact number of words")
    parser.add_argument("--num-beams", type=int, help="an autoregressive model's beam width")


def add_device_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")


def add_data_flags(parser: ArgumentParser, images: bool = True) -> None:
    if images:
        parser.add_argument("--images", metavar="DIR", help="the images' folder, if they are not with the captions")
    parser.add_argument("--image-column", metavar="NAME", help="a table's column of images, by name or number")
    parser.add_argument("--caption-column", metavar="NAME", help="a table's column of captions, by name or number")


def add_features_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--features", metavar="PATH", help="region features: a TSV, or a folder of TSV, .npy or .npz")


def add_json_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--json", dest="as_json", action="store_true", help="print JSON")


def add_score_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--intervals", action="store_true", help="add 95%% bootstrap intervals")
    parser.add_argument("--no-meteor", dest="meteor", action="store_false", help="skip METEOR, which starts Java")
    parser.add_argument("--spice", action="store_true", help="add SPICE, which downloads CoreNLP and needs Java")
    add_json_flag(parser)


def print_scores(scores: dict[str, Any], as_json: bool) -> None:
    if not is_main_process():
        return
    if as_json:
        print(json.dumps(scores))
        return
    print(f"{'Images':<16}{scores['images']:>7,}")
    for name, label in _LABELS.items():
        line = f"{label:<16}" + ("unavailable" if scores[name] is None else f"{scores[name]:>7.2f}")
        if bounds := scores.get("intervals", {}).get(name):
            line += "  [{:.2f}, {:.2f}]".format(*bounds)
        if paired := scores.get("comparison", {}).get(name):
            line += "  {:+.2f} [{:+.2f}, {:+.2f}] over the other".format(paired["difference"], *paired["interval"])
        print(line)

"""Time BoFiCap beside its baselines, at the paper's size."""

import json
from argparse import ArgumentParser
from typing import Any

from .shared import add_json_flag


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--repeats", type=int, default=50, help="timed rounds, after a warm-up")
    parser.add_argument("--batch-size", type=int, default=1)
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    add_json_flag(parser)


def run(as_json: bool, **arguments: Any) -> None:
    from ..evaluation.latency import BASELINES, bench

    result = bench(**arguments)
    if as_json:
        print(json.dumps(result))
        return
    print(result["hardware"] + "; " + ", ".join(f"{name} {value}" for name, value in result["settings"].items()))
    print(f"{'decoder':<30}{'ms':>8}" + "".join(f"{'vs' + name.removeprefix('transformer'):>22}" for name in BASELINES))
    for name, row in result["decoders"].items():
        print(f"{name:<30}{row['ms']:>8.1f}" + "".join(f"{value:>21.2f}x" for value in row["speedup"].values()))
    print(f"{'feature encoder, timed apart':<30}{result['feature_encoder_ms']:>8.1f}")

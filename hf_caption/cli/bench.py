"""Time the decoders beside their baselines, or with --photos, file to text beside today's captioners."""

import json
from argparse import ArgumentParser
from typing import Any

from .common.shared import add_json_flag

_PARTS = {"ms": "ms a photo", "decode_ms": "decode", "backbone_ms": "backbone", "decoder_ms": "decoder"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--photos", metavar="DIR", help="a folder of full-size photos")
    parser.add_argument("--model", dest="models", action="append", default=[], help="a model to time on the photos")
    parser.add_argument(
        "--peer",
        dest="peers",
        action="append",
        default=[],
        help="to time beside BLIP-base: 'BLIP-base int8' and ViT-GPT2 (the default), or SmolVLM-256M",
    )
    parser.add_argument("--repeats", type=int, help="timed rounds, after a warm-up (default: 50, or 3 with --photos)")
    parser.add_argument("--batch-size", type=int, help="default: 1 for the decoders, and both 1 and 16 for photos")
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    add_json_flag(parser)


def _print_decoders(result: dict[str, Any]) -> None:
    baselines = next(iter(result["decoders"].values()))["speedup"]
    print(f"{'decoder':<30}{'ms':>8}" + "".join(f"{'vs' + name.removeprefix('transformer'):>22}" for name in baselines))
    for name, row in result["decoders"].items():
        print(f"{name:<30}{row['ms']:>8.1f}" + "".join(f"{value:>21.2f}x" for value in row["speedup"].values()))
    print(f"{'feature encoder, timed apart':<30}{result['feature_encoder_ms']:>8.1f}")
    print(f"\n{'ms':<30}{'training step':>16}{'first words':>16}{'last words':>16}")
    for name, row in result["steps"].items():
        print(f"{name:<30}" + "".join(f"{value:>16.2f}" for value in row.values()))


def _print_photos(result: dict[str, Any]) -> None:
    print("The peers are forced to write their tokens. The last column is the range of the ratio over the rounds.")
    for batch, rows in result["file_to_text"].items():
        print(f"\n{batch:<24}" + "".join(f"{label:>12}" for label in (*_PARTS.values(), "peak MB", "vs BLIP")))
        for name, row in rows.items():
            peak = "-" if row["peak_mb"] is None else f"{row['peak_mb']:.0f}"
            parts = "".join(f"{row[key]:>12.1f}" for key in _PARTS)
            print(
                f"{name:<24}{parts}{peak:>12}{row['speedup']:>11.1f}x", "[{:.1f}, {:.1f}]".format(*row["speedup_range"])
            )


def run(as_json: bool, **arguments: Any) -> None:
    from ..benchmarks import bench

    result = bench(**arguments)
    if as_json:
        print(json.dumps(result))
        return
    print(result["hardware"] + "; " + ", ".join(f"{name} {value}" for name, value in result["settings"].items()))
    (_print_photos if "file_to_text" in result else _print_decoders)(result)

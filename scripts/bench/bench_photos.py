"""Time file to text with no flags, beside the peers, and beside another checkout's default model if one is given."""

import argparse
import sys
from pathlib import Path

from hf_caption import Captioner
from hf_caption.benchmarks.benchmark import write_cpu_report
from hf_caption.benchmarks.peers import PEERS
from hf_caption.benchmarks.throughput import BASELINE, first_photos, summary, take_turns, worker_command

OTHER_CHECKOUT = """if True:
    import json, sys, time
    sys.path.insert(0, sys.argv[1])
    from hf_caption import Captioner
    captioner = Captioner()
    for files, batch_size in map(json.loads, sys.stdin):
        captioner.batch_size, start = batch_size, time.perf_counter()
        assert all("caption" in row for row in captioner(files))
        print(json.dumps({"ms": 1000 * (time.perf_counter() - start) / len(files)}), flush=True)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", help="a folder of full-size photos")
    parser.add_argument("--checkout", type=Path, help="of another version, to see what a change costs")
    parser.add_argument("--models", nargs="+", default=["boficap", "boficap-fast"])
    parser.add_argument("--peers", nargs="*", choices=list(PEERS), default=[BASELINE])
    parser.add_argument("--batch-sizes", nargs="+", type=int, default=[1, 16])
    parser.add_argument("--count", type=int, default=16, help="the photos in a round")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--output", type=Path, required=True)
    arguments = parser.parse_args()

    commands = {}
    if arguments.checkout:
        commands["checkout"] = [sys.executable, "-c", OTHER_CHECKOUT, str(arguments.checkout.resolve())]
    for model in arguments.models:
        Captioner(model)  # an export is made once, and counts for no system
        commands[model] = worker_command(model, "auto")
    commands |= {name: worker_command(name, None) for name in arguments.peers}
    files = first_photos(arguments.photos, arguments.count)
    names = {"checkout": "against_checkout", BASELINE: "against_blip", "BLIP-base int8": "against_tuned_blip"}
    results = {}
    for batch, rounds in take_turns(commands, files, arguments.batch_sizes, arguments.repeats).items():
        baselines = {name: rounds[label] for label, name in names.items() if label in rounds}
        results[batch] = {label: summary(each, baselines) for label, each in rounds.items()}
    settings = {"settings": {"photos": len(files), "repeats": arguments.repeats}}
    write_cpu_report(arguments.output, settings | {"file_to_text": results})


if __name__ == "__main__":
    main()

"""Measure what photo metadata adds to the time of a run, from the loading of the model to the last row."""

import argparse
import shutil
import statistics
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from hf_caption.inference import caption
from hf_caption.inference.inputs.listing import list_images
from scripts.studies.study import write_results

ROUNDS = 3


def seconds(photos: list[str], model: str, xmp: str | None) -> float:
    with tempfile.TemporaryDirectory() as folder:
        for index, name in enumerate(photos):
            shutil.copyfile(name, Path(folder, f"{index}{Path(name).suffix}"))
        start = time.perf_counter()
        rows = list(caption(folder, model=model, xmp=xmp))
        taken = time.perf_counter() - start
    assert len(rows) == len(photos) and not any("error" in row for row in rows)
    return taken


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", required=True, help="a folder of full-size photos, which are copied")
    parser.add_argument("--model", default="boficap")
    parser.add_argument("--count", type=int, default=96, help="photos a run")
    parser.add_argument("--output", type=Path, required=True)
    given = parser.parse_args()
    photos = list(islice(cycle(list_images([given.photos])), given.count))
    seconds(photos[:1], given.model, None)  # imports, and any export
    rounds = [{xmp: seconds(photos, given.model, xmp) for xmp in (None, "sidecar", "embed")} for _ in range(ROUNDS)]
    medians = {xmp or "none": statistics.median(each[xmp] for each in rounds) for xmp in rounds[0]}
    added = {xmp: 100 * (medians[xmp] / medians["none"] - 1) for xmp in ("sidecar", "embed")}
    write_results(
        given.output, {"model": given.model, "photos": len(photos), "seconds": medians, "percent_added": added}
    )


if __name__ == "__main__":
    main()

"""Measure the server: its rate under 16 callers beside the bulk rate, and its memory over many requests, some bad."""

import argparse
import http.client
import io
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import cycle, islice
from pathlib import Path

import psutil
from PIL import Image

from hf_caption import Captioner
from hf_caption.inference.inputs.listing import list_images
from scripts.bench.bench_bulk import TINY_MODEL
from scripts.studies.study import write_results

CALLERS = 16
ROUNDS = 3


@contextmanager
def server(*flags: str) -> Iterator[tuple[str, psutil.Process]]:
    command = [sys.executable, "-m", "hf_caption", "serve", "--port", "0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            yield process.stdout.readline().strip().removeprefix("http://"), psutil.Process(process.pid)
        finally:
            process.terminate()


def send_all(address: str, bodies: list[bytes]) -> Counter[int]:
    """How often each status came back."""

    def send(body: bytes) -> int:
        with closing(http.client.HTTPConnection(address)) as connection:
            connection.request("POST", "/caption", body)
            response = connection.getresponse()
            response.read()
            return response.status

    with ThreadPoolExecutor(CALLERS) as callers:
        return Counter(callers.map(send, bodies))


def rates(model: str, photos: list[str]) -> dict[str, float]:
    """Photos a second, as medians of rounds that take turns. The callers share the server's cores."""
    captioner, bodies = Captioner(model), [Path(name).read_bytes() for name in photos]
    captioner(photos[:8])
    bulk, served = [], []
    with server("--model", model) as (address, _):
        send_all(address, bodies[:8])
        for _round in range(ROUNDS):
            start = time.perf_counter()
            assert all("caption" in row for row in captioner(photos))
            middle = time.perf_counter()
            assert send_all(address, bodies) == {200: len(photos)}
            bulk.append(len(photos) / (middle - start))
            served.append(len(photos) / (time.perf_counter() - middle))
    bulk_rate, served_rate = statistics.median(bulk), statistics.median(served)
    return {"bulk": bulk_rate, "served": served_rate, "percent_of_bulk": 100 * served_rate / bulk_rate}


def endurance(requests: int) -> dict[str, object]:
    """With a tiny model, so that the server's own memory shows. It is read after each tenth of the requests."""
    jpeg = io.BytesIO()
    Image.effect_noise((320, 240), 40).convert("RGB").save(jpeg, "JPEG")
    good = jpeg.getvalue()
    bad = cycle([b"", b"not an image", good[:2000]])
    statuses: Counter[int] = Counter()
    megabytes = []
    with server("--model", str(TINY_MODEL)) as (address, process):
        for _ in range(10):
            statuses += send_all(address, [good if index % 10 else next(bad) for index in range(requests // 10)])
            megabytes.append(process.memory_info().rss / 2**20)
    return {"statuses": statuses, "resident_mb": megabytes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", required=True, help="a folder of full-size photos")
    parser.add_argument("--model", default="boficap")
    parser.add_argument("--count", type=int, default=96, help="photos a round")
    parser.add_argument("--requests", type=int, default=5000)
    parser.add_argument("--output", type=Path, required=True)
    given = parser.parse_args()
    photos = list(islice(cycle(list_images([given.photos])), given.count))
    results = {"photos_a_second": rates(given.model, photos), "endurance": endurance(given.requests)}
    write_results(given.output, {"model": given.model, "callers": CALLERS} | results)


if __name__ == "__main__":
    main()

"""Measure the peak memory of captioning 10,000 and 100,000 tiny files with a tiny model, and of refusing a huge one."""

import argparse
import os
import struct
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path

from PIL import Image

from hf_caption import ImageError
from hf_caption.core.pictures.images import open_image
from scripts.studies.study import write_results

TINY_MODEL = Path(__file__).parents[2] / "tests" / "released" / "format-1" / "boficap"
RUN = """
import sys
from hf_caption.cli import main
assert main(sys.argv[1:]) == 0
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def peak_megabytes(folder: Path, files: int) -> float:
    (photos := folder / str(files)).mkdir()
    for index in range(files):
        if index % 10_000 == 0:
            Image.new("RGB", (8, 8), index).save(first := photos / f"{index}.png")
        else:
            os.link(first, photos / f"{index}.png")
    output = folder / f"{files}.jsonl"
    command = ["caption", str(photos), "--model", str(TINY_MODEL), "--output", str(output), "--batch-size", "256"]
    peak = subprocess.run([sys.executable, "-c", RUN, *command], check=True, stdout=subprocess.PIPE).stdout
    assert output.read_bytes().count(b"\n") == files
    return int(peak) / 1024


def refusal_seconds() -> float:
    """A PNG whose header says 100,000 pixels a side."""
    chunks = (b"IHDR" + struct.pack(">IIBBBBB", 100_000, 100_000, 8, 2, 0, 0, 0), b"IDAT" + zlib.compress(bytes(10**6)))
    png = b"".join(struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks)
    start = time.perf_counter()
    try:
        open_image(b"\x89PNG\r\n\x1a\n" + png)
    except ImageError as error:
        assert "limit" in str(error)
        return time.perf_counter() - start
    raise RuntimeError("The image was not refused.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, required=True)
    output = parser.parse_args().output
    with tempfile.TemporaryDirectory() as folder:
        peaks = {files: peak_megabytes(Path(folder), files) for files in (10_000, 100_000)}
    write_results(output, {"peak_mb": peaks, "refusal_ms": 1000 * refusal_seconds()})


if __name__ == "__main__":
    main()

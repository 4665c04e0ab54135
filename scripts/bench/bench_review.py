"""Time the review page on a large output, in headless Chromium."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from hf_caption.inference.batching import Row
from hf_caption.inference.outputs.reading import ledger_of, row_file


def make_row(image: Path, trust: float) -> Row:
    texts = ["a brown dog", "lying on the grass", "next to a ball"]
    row = {"image": str(image), "caption": " ".join(texts), "confidence": 0.5, "boxes": "NP:3 VP:4 NP:4"}
    row |= {"trust": trust, "review": trust < 0.3, "kind": "photo", "keywords": ["dog", "ball"]}
    return row | {"phrases": [{"text": text, "trust": trust} for text in texts]}


def make_output(output: Path, photo: Path, count: int) -> None:
    """Only the least trusted rows, which the page shows first, have a file."""
    rows = [make_row(output.with_name(f"{number}{photo.suffix}"), number / count) for number in range(count)]
    for row in rows[:48]:
        shutil.copyfile(photo, row["image"])
    file = row_file(output, rows[0])
    file.record.folder.mkdir()
    file.append(rows[::-1])
    ledger_of(file).add(rows)


def measure(page: Page, output: Path) -> dict[str, float]:
    times = [time.perf_counter()]
    command = [sys.executable, "-m", "hf_caption", "review", str(output)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            url = server.stdout.readline().strip()
            times.append(time.perf_counter())
            page.goto(url, wait_until="commit")
            page.locator(".card:focus").wait_for()
            times.append(time.perf_counter())
            page.keyboard.press("a")
            page.get_by_text("Accepted").wait_for()
            times.append(time.perf_counter())
        finally:
            server.kill()
    steps = ("command_to_address_s", "address_to_page_s", "first_save_s")
    return {step: round(times[place + 1] - times[place], 2) for place, step in enumerate(steps)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--rows", type=int, default=100_000)
    arguments = parser.parse_args()
    results: dict[str, object] = {"rows": arguments.rows}
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), chromium_sandbox=os.geteuid() != 0)
        for ending in ("jsonl", "csv"):
            make_output(output := Path(folder, f"captions.{ending}"), arguments.photo, arguments.rows)
            results[ending] = measure(browser.new_page(), output)
    print(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()

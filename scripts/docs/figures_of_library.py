"""The manual's figures on search and on the review page, as Markdown."""

from scripts.docs.markdown_tables import measures_table, results

_QUERIES = {
    "present": 'Queries for common subjects of the photos, such as "Katze"',
    "absent": 'Queries for subjects that they lack, such as "a volcano erupting"',
    "nonsense": 'Nonsense, such as "asdfghjkl"',
}


def search() -> str:
    found = results("search")
    recall = found["recall"]
    rows = {
        f"A reference caption finds its photo first, among {recall['photos']} test photos": (
            f"{recall['ours']:.1f}%, and {recall['stock']:.1f}% with the stock fp32 SigLIP 2"
        )
    }
    for kind, counts in found["refusals"].items():
        rows[_QUERIES[kind]] = f"{counts['no_photo_fits']} of {counts['queries']} are told that no photo fits"
    for photos, timed in found["timing"].items():
        rows[f"A query over {int(photos):,} photos"] = (
            f"{timed['running_ms']:.0f} ms in a running process, and {timed['fresh_seconds']:.1f} s in a fresh one"
        )
    return measures_table(rows)


def review() -> str:
    found, rows = results("review"), {}
    for ending in ("jsonl", "csv"):
        timed = found[ending]
        rows[f"A `.{ending}` of {found['rows']:,} rows"] = (
            f"{timed['command_to_address_s']:.1f} s to start, {timed['address_to_page_s']:.1f} s to show the page, "
            f"and {timed['first_save_s']:.1f} s for the first save"
        )
    return measures_table(rows)

"""The figures of `--read-text`."""

from scripts.docs.markdown_tables import measures_table, results


def reading() -> str:
    found = results("reading")
    titles, untitled, photos = found["titles"], found["untitled_charts"], found["false_text"]
    wrong = sum(miss["quoted"] is not None for miss in titles["misses"])
    photo, screenshot = (found["cost"][name]["times_as_long"] for name in ("photo_with_no_writing", "screenshot"))
    return measures_table(
        {
            "Pictures that get their exact title": f"{titles['right']} of {titles['pictures']}",
            "Pictures that get other words as their title": f"{wrong} of {titles['pictures']}",
            "Charts with no title that get one": f"{len(untitled['misses'])} of {untitled['pictures']}",
            "Photos with no writing that get `text`": (
                f"{len(photos['false'])} of {photos['photos'] - photos['with_writing']}"
            ),
            "Cost of a photo with no writing": f"{photo:.1f} times that of its caption alone",
            "Cost of a 960 by 540 screenshot of a web page": f"{screenshot:.1f} times that of its caption alone",
        }
    )

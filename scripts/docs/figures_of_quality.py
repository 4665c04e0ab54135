"""The manual's figures on how good the captions are, as Markdown."""

from typing import Any

from scripts.docs.markdown_tables import cell, gain, markdown_table, measures_table, results, with_interval

_SYSTEMS = {"teacher, beam 3": "Teacher, beam 3", "teacher, greedy": "Teacher, greedy", "na": "NA", "sa": "SA"}


def _share(found: dict[str, Any]) -> str:
    return f"{found['percent']:.1f}% of {found['of']:,}"


def headlines() -> str:
    truth, na = results("truth"), results("quality")["systems"]["na"]
    whole, unreviewed = truth["all"], truth["unreviewed"]
    return (
        f"- **Truth:** on varied photos it names the subject in {whole['named']:.0f}% and gives its kind in "
        f"{whole['named_kind']:.0f}%.\n"
        f"  Of the {unreviewed['images'] / whole['images']:.0%} that it does not mark for review, "
        f"{unreviewed['named_kind']:.0f}% have the right kind.\n"
        f"- **Quality:** in NA mode, CIDEr {na['flickr8k']['cider']:.1f} on Flickr8k and "
        f"{na['coco-4k']['cider']:.1f} on a sample of COCO.\n"
        f"  Over the two together, that is {na['cider_kept']['percent']:.0f}% of its autoregressive teacher's.\n"
        f"- **Fine-tuning** on 200 photos takes {results('fine-tuning')['seconds']:.0f} seconds.\n"
    )


def naming() -> str:
    truth = results("truth")
    labels = {
        "all": "All",
        "held_out_classes": "The 100 classes whose photos were held out of training",
        "other_classes": "The other classes",
        "unreviewed": "Not marked for review",
    }
    rows = [
        [label, f"{truth[key]['images']:,}", cell(truth[key], "named"), cell(truth[key], "named_kind")]
        for key, label in labels.items()
    ]
    return markdown_table(["Test photos", "Count", "`named`", "`named_kind`"], rows)


def language() -> str:
    truth = results("truth")
    words, new = truth["language"], truth["new_names"]
    commonest, rate = next(iter(words["commonest_words"].items()))
    return measures_table(
        {
            "Captions with a repeat": f"{truth['all']['repeat_rate']:.1f}%",
            "Captions cut short": f"{truth['all']['dangling_rate']:.1f}%",
            "A wrong article or number, by spaCy's tags": f"{words['wrong_article_or_number']['percent']:.1f}%",
            "The commonest content word": f'"{commonest}", in {rate:.1f}%',
            f"{len(new['names'])} labels that the model never met, given as `names`": (
                f"Used for {_share(new['used'])} photos of theirs, and {_share(new['used_for_other_photos'])} others"
            ),
            "Screenshots, charts, documents and logos called non-photos": _share(truth["non_photos_found"]),
            "Drawings and paintings called non-photos": _share(truth["drawings_found"]),
            "Photos called non-photos": _share(truth["photos_called_non_photos"]),
        }
    )


def _truth_table(models: dict[str, Any]) -> str:
    columns = [("varied", "named"), ("varied", "named_kind"), ("coco-4k", "cider"), ("coco-4k", "invented")]
    rows = [[model, *(cell(scores[data], name) for data, name in columns)] for model, scores in models.items()]
    return markdown_table(["Model", "`named`", "`named_kind`", "coco-4k CIDEr", "coco-4k `invented`"], rows)


def peers() -> str:
    return _truth_table(results("peers"))


def commercial() -> str:
    return _truth_table({"boficap-commercial": results("commercial")})


def beside_teacher() -> str:
    systems, rows = results("quality")["systems"], []
    for key, label in _SYSTEMS.items():
        flickr, coco, pooled, kept = (systems[key][name] for name in ("flickr8k", "coco-4k", "pooled", "cider_kept"))
        share = "100" if key == "teacher, beam 3" else with_interval(kept["percent"], kept["interval"])
        apart = [cell(flickr, "cider"), cell(coco, "cider"), f"{coco['invented']:.1f}"]
        rows.append([label, *apart, share, f"{pooled['bleu_4']:.1f}", f"{pooled['repeat_rate']:.1f}"])
    head = ["Model", "Flickr8k CIDEr", "coco-4k CIDEr", "coco-4k `invented`", "% of CIDEr kept", "BLEU-4", "% repeats"]
    return markdown_table(head, rows)


def modes() -> str:
    systems = results("quality")["systems"]

    def both(name: str) -> str:
        return ", ".join(f"{systems[mode]['given_boxes'][name]:.1f}% in {mode.upper()}" for mode in ("na", "sa"))

    return measures_table(
        {
            "CIDEr of SA less NA": gain(systems["sa"]["cider_over_na"]),
            "Given the boxes of a human reference, captions of the exact length": both("exact_length_rate"),
            "Those boxes in which, by a new parse, most words have the box's type": both("type_agreement"),
        }
    )


def viscon() -> str:
    rows = [
        [data, cell(scores, "cider"), cell(scores, "bleu_4"), f"{scores['repeat_rate']:.1f}"]
        for data, scores in results("viscon").items()
    ]
    return markdown_table(["Test split", "CIDEr", "BLEU-4", "% repeats"], rows)


def backends() -> str:
    rows: list[list[str]] = []
    for setting, scores in results("backends").items():
        model, backend = setting.split(":")
        found = [scores[name] for name in ("cider", "named", "named_kind")]
        cells = [f"{each['score']:.1f}" + (f" ({gain(each)})" if rows else "") for each in found]
        rows.append([f"`{model}`, {'int8' if backend == 'onnx' else 'fp32'}", *cells])
    return markdown_table(["Model", "coco-4k CIDEr", "`named`", "`named_kind`"], rows)


def fine_tuning() -> str:
    found = results("fine-tuning")
    unseen, others = found["unseen_photos"], found["labelled_photos"]
    return measures_table(
        {
            "Time on one thread, with an empty feature cache": f"{found['seconds']:.0f} s",
            f"{unseen} unseen photos of those subjects": f"{found['new_name_rate']:.0f}% get the new name",
            f"{others} photos of other subjects": f"{found['named']:.0f}% are still named",
            "Captions with a repeat": f"{found['repeat_rate']:.1f}%",
        }
    )

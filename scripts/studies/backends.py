"""What fewer patches cost: CIDEr and kind, each paired with the first setting's."""

import argparse
from pathlib import Path

from hf_caption.data.features import FeatureCache
from hf_caption.data.labels import read_labelled
from hf_caption.evaluation.captioning import caption_features
from hf_caption.hub.bundled import load_model
from hf_caption.inference.runtime import use_backend
from hf_caption.metrics.scores import ImageTable, NamingStatistics, Statistics
from hf_caption.training.materials import cached_photos
from scripts.studies.study import captions_of, load_held_out, write_results


def measure(setting: str, data: str, labelled: str) -> list[ImageTable]:
    model, backend = setting.rsplit(":", 1)
    captioner = load_model(model, "cpu")
    use_backend(*captioner, backend)
    (split,) = load_held_out([data], "test", captioner).values()
    photos, features = cached_photos(read_labelled(labelled), FeatureCache(*captioner))
    captions = [group[0]["caption"] for group in caption_features(*captioner, features)]
    naming = NamingStatistics.of(captions, [photo.names for photo in photos], [photo.kinds for photo in photos])
    return [Statistics.of(captions_of(captioner, split), split.captions), naming]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="captioned photos with a test split")
    parser.add_argument("--labelled", required=True, help="a table of labelled photos")
    parser.add_argument("--settings", nargs="+", default=["boficap:onnx", "boficap-fast:onnx"])
    parser.add_argument("--output", type=Path, required=True)
    arguments = parser.parse_args()

    found = {setting: measure(setting, arguments.data, arguments.labelled) for setting in arguments.settings}
    results: dict[str, dict] = {setting: {} for setting in found}
    for setting, tables in found.items():
        for table, first in zip(tables, found[arguments.settings[0]], strict=True):
            scores, paired = table.scores(), table.against(first)
            for name in paired.keys() & {"cider", "invented", "named", "named_kind"}:
                results[setting][name] = {"score": scores[name], **paired[name]}
    write_results(arguments.output, results)


if __name__ == "__main__":
    main()

"""Give a bundle all that it needs to run without torch."""

import json
import lzma
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from ..hub.assembly import assemble
from ..hub.bundled import CALIBRATION, DEFAULT, TRACE_ENDING, load_model, shared_weights
from ..hub.folders import GRAPHS, file_digest, has_graphs, read_settings, weight_files
from ..hub.towers import IMAGE_TOWER, TEXT_TOWER, read_tower, tower_digest, tower_name
from ..models.base.modeling_base import chosen_settings
from .calibration import calibrate, suits
from .decoder_graph import decoder_graph, decoder_weights, traceable_options

_OF_THE_BACKBONE = ("vision_config", "kept_patches", "register_tokens", "tuned_backbone")


def add_graphs(bundle: Path) -> bool:
    """Trace a bundle's decoder and calibrate its backbone. False unless it is BoFiCap on SigLIP, with a truth head.

    A bundle with the default model's decoder shares its graphs.
    """
    with tempfile.TemporaryDirectory() as scratch:
        assemble(bundle, Path(scratch))
        model, processor = load_model(scratch, "cpu")
        config, ways = model.config, traceable_options(model, every_way=True)
        if not (ways and config.truth_head and model.backbone and suits(model.backbone) and config.backbone_name):
            return False
        np.savez_compressed(bundle / CALIBRATION, allow_pickle=False, **calibrate(model.backbone, processor.image_size))
        is_shared = _has_the_defaults_decoder(bundle, model)
        for options in () if is_shared else ways:
            graph = decoder_graph(model, options).SerializeToString()
            (bundle / f"{options.graph}{TRACE_ENDING}").write_bytes(lzma.compress(graph))
        source = config.backbone_name, config.backbone_revision
        record = {
            "decoders": [options.graph for options in ways],
            "traced_in": DEFAULT if is_shared else bundle.name,
            "generation": chosen_settings(model.generation_config),
            "weights": list(map(file_digest, weight_files(Path(scratch)))),
            "towers": {
                tower_name(*source, part): tower_digest(read_tower(*source, part)) for part in (IMAGE_TOWER, TEXT_TOWER)
            },
        }
    (bundle / GRAPHS).write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")
    return True


def _has_the_defaults_decoder(bundle: Path, model: Any) -> bool:
    def settings(folder: Path) -> dict[str, Any]:
        found = read_settings(folder / "config.json") | read_settings(folder / "generation_config.json")
        return {name: value for name, value in found.items() if name not in _OF_THE_BACKBONE}

    default = bundle.with_name(DEFAULT)
    is_shared = decoder_weights(model).keys() <= set(shared_weights(bundle))
    return is_shared and has_graphs(default) and settings(bundle) == settings(default)

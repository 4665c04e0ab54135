"""Find a model's ONNX graphs in the cache without torch, and make them if they are not there."""

import json
import logging
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock

from ..files import cache_folder, write_text
from ..hub.bundled import model_code
from ..hub.cache import hold
from ..hub.folders import SETTINGS, digest, read_settings, weight_files
from ..models.editing import EDITOR_SETTINGS
from .backends import is_made, made_once, warn_of_fallback
from .onnx_model import OnnxModel

logger = logging.getLogger(__name__)

# A change in these files, in the models' code or in these libraries makes a new export.
_EXPORTERS = ("graph_*.py", "*_graph.py", "*_loops.py", "runtime.py", "text_*.py", "tracing.py", "../hub/names.py")
_LIBRARIES = ("onnxscript", "torch", "transformers")


def cached_onnx_model(folder: Path, names: Sequence[str]) -> OnnxModel:
    """The model in this folder, with these further names. Models with the same backbone share its graph."""
    settings_file = cache_folder("onnx") / f"{_key(folder, names)}.json"
    if not _is_whole(settings_file):
        with FileLock(f"{settings_file}.lock"):
            if not _is_whole(settings_file):
                _export(folder, names, settings_file)
    return OnnxModel(hold(settings_file))


def _key(folder: Path, names: Sequence[str]) -> str:
    files = [*(folder / name for name in SETTINGS), *weight_files(folder)]
    files += [path for path in model_code() if not path.name.startswith("image")]  # no graph opens images
    files += [path for pattern in _EXPORTERS for path in sorted(Path(__file__).parent.glob(pattern))]
    if names and (tower := read_settings(folder / "config.json").get("backbone_name")):
        files += sorted(filter(Path.is_file, Path(tower).glob("*")))  # if it is a folder; the config pins any other
    return digest(files, ascii(list(names)), list(map(version, _LIBRARIES)))


def _is_whole(settings_file: Path) -> bool:
    try:
        settings = json.loads(settings_file.read_bytes())
    except (FileNotFoundError, ValueError):
        return False
    # Only a decoder that can be traced has options. If its export failed, it has no file, and is tried again.
    graphs = [settings["backbone"]] if settings["options"] is None else [settings["backbone"], settings["decoder"]]
    return all(name and is_made(hold(settings_file.with_name(name))) for name in graphs)


def _export(folder: Path, names: Sequence[str], settings_file: Path) -> None:
    import torch

    from .decoder_graph import decoder_graph, traceable_options
    from .runtime import use_onnx
    from .torch_model import TorchModel

    source = TorchModel(folder, names, "cpu")
    model, processor, tokenizer = source.model, source.processor, source.processor.tokenizer
    use_onnx(model, processor)
    options, decoder = traceable_options(model), settings_file.with_suffix(".decoder.onnx")
    if options is not None:
        logger.info("Exporting the decoder to ONNX. This is done once.")
        features = model.get_image_features(torch.zeros(1, 3, processor.image_size, processor.image_size))
        try:
            made_once(decoder, lambda scratch: scratch.write_bytes(decoder_graph(model, options, features)))
        except OSError:
            raise
        except Exception as error:  # exporters raise many kinds
            warn_of_fallback("decoder", error)
    tokens = tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))
    settings = {
        "backbone": source.backbone.engine.graph.path.name,
        "decoder": decoder.name if is_made(decoder) else None,
        "options": None if options is None else vars(options),
        "image_size": processor.image_size,
        "image_mean": processor.image_mean,
        "image_std": processor.image_std,
        "vocabulary": model.config.vocabulary if model.config.names else tokens,
        "names": model.config.names or [],
        "editor": {name: getattr(model.config, name) for name in EDITOR_SETTINGS} if model.config.truth_head else None,
    }
    write_text(settings_file, json.dumps(settings))

"""Write a model as a folder that captions photos with ONNX Runtime, NumPy and Pillow alone."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from ..core.errors import InputError
from ..files import PathLike, writing
from ..hub.bundled import model_source
from .graphs.graph_cache import cached_onnx_model
from .names import read_names
from .onnx_model import SETTINGS_FILE, OnnxModel

_PACKAGE = "hf_caption_runtime"
_CODE = (
    "core/**/*.py",
    "inference/batching.py",
    "inference/onnx_model.py",
    "inference/own_title.py",
    "inference/reading/privacy.py",
    "inference/sessions.py",
    "inference/standalone.py",
)
_REQUIREMENTS = "numpy>=1.26\nonnxruntime>=1.22\npillow>=11.3\n"
_PROGRAM = f'''"""Run `python caption.py PHOTO...`, with Python 3.11 or later and what requirements.txt lists.

From Python: `captioner = caption.load()`, and then `list(captioner(["photo.jpg"], details=True, keywords=5))`.
"""

import sys
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
sys.path.insert(0, str(FOLDER))

from {_PACKAGE}.inference.standalone import ExportedCaptioner, main


def load():
    return ExportedCaptioner(FOLDER)


if __name__ == "__main__":
    sys.exit(main(FOLDER))
'''


def export(model: PathLike | None, directory: PathLike, *, names: PathLike | Sequence[str] | None = None) -> Path:
    """Write a folder in which `python caption.py PHOTO...` prints the rows that `hf-caption caption` gives on a CPU.

    Args:
        model: A bundled model's name, a folder or a Hub id. The default model if None.
        directory: A new or empty folder.
        names: Your own names of things to build in: a list, or a file with one a line.
    """
    directory = Path(directory)
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise InputError(f"{directory} exists and is not an empty folder: delete it, or name another.")
    source = model_source(model)
    graphs = cached_onnx_model(source, read_names(names) or [], every_way=True)
    if graphs.decoder_for() is None:
        raise InputError(
            f"The decoder of {model} cannot be exported: only BoFiCap writes a caption in one graph. "
            "Export boficap, boficap-fast or a model trained from them."
        )
    directory.mkdir(parents=True, exist_ok=True)
    try:
        with writing(directory):
            _write(graphs, source, directory)
    except BaseException:  # leave the folder empty, so that the same command can be run again
        shutil.rmtree(directory / _PACKAGE, ignore_errors=True)
        for path in directory.iterdir():
            path.unlink()
        raise
    return directory


def _write(graphs: OnnxModel, source: Path, directory: Path) -> None:
    files = {"backbone": "backbone.onnx"}
    shutil.copyfile(graphs.backbone.path, directory / files["backbone"])
    for name in (*filter(None, graphs.settings["decoders"].values()), *graphs.settings["weights"]):
        shutil.copyfile(graphs.folder / name, directory / name)
    root = Path(__file__).parent.parent
    for path in (path for pattern in _CODE for path in root.glob(pattern)):
        copy = directory / _PACKAGE / path.relative_to(root)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
    if (card := source / "README.md").is_file():
        shutil.copyfile(card, directory / "MODEL_CARD.md")
    texts = {
        SETTINGS_FILE: json.dumps(graphs.settings | files),
        "requirements.txt": _REQUIREMENTS,
        "caption.py": _PROGRAM,
    }
    for name, text in texts.items():
        (directory / name).write_text(text, encoding="utf-8")

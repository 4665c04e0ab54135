"""Write a finished run's model folder."""

import json
import os
import tempfile
from pathlib import Path

from ..hub.backbones import quiet_transformers
from ..hub.cards import write_card
from ..models.base.modeling_base import CaptionModel
from ..models.integration.processing import CaptionProcessor
from .loop.checkpoint import Progress
from .recipe import Recipe


def _unplaced(setting: object) -> object:
    """The record gets published, and where a file lay on this machine is nobody's business."""
    return Path(setting).name if isinstance(setting, str) and os.path.isabs(setting) else setting


def write_model(
    model: CaptionModel,
    processor: CaptionProcessor,
    output: Path,
    recipe: Recipe,
    progress: Progress,
    facts: dict[str, object],
) -> None:
    """Each file is written whole before it takes its place, and the config, which makes it a model, comes last."""
    settings = recipe.model_dump(mode="json", exclude_defaults=True) | {"license": recipe.license}
    record = {
        "recipe": {key: _unplaced(value) for key, value in settings.items()},
        **facts,
        "best": progress.best,
        "history": progress.history,
    }
    with tempfile.TemporaryDirectory(dir=output / "training") as scratch, quiet_transformers():
        model.save_pretrained(scratch)
        processor.save_pretrained(scratch)
        Path(scratch, "training.json").write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")
        write_card(Path(scratch), output.resolve().name, model, record)
        for path in sorted(Path(scratch).iterdir(), key=lambda path: path.name == "config.json"):
            os.replace(path, output / path.name)

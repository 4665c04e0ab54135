"""A model card from the record of a run."""

from pathlib import Path
from typing import Any

from huggingface_hub import EvalResult, ModelCard, ModelCardData
from huggingface_hub.utils import yaml_dump

from ..models.modeling_base import CaptionModel

_METRICS = {"bleu_4": "BLEU-4", "rouge_l": "ROUGE-L", "cider": "CIDEr"}


def write_card(folder: Path, name: str, model: CaptionModel, record: dict[str, Any]) -> None:
    """`record` is the content of training.json."""
    config, scores = model.config, record["best"]["scores"]
    results = [
        EvalResult(
            "image-to-text", data, data, metric, round(values[metric], 2), metric_name=label, dataset_split="validation"
        )
        for data, values in scores.items()
        for metric, label in _METRICS.items()
    ]
    backbone = (
        config.backbone_name if config.backbone_revision else None
    )  # a local folder's path means nothing to others
    metadata = ModelCardData(
        library_name="transformers",
        pipeline_tag="image-to-text",
        tags=["image-captioning", "hf-caption", config.model_type],
        base_model=backbone,
        model_name=name,
        eval_results=results or None,
    )
    card = ModelCard.from_template(
        metadata,
        template_path=str(Path(__file__).with_name("card.md")),
        name=name,
        config=config,
        backbone=backbone,
        parameters=sum(weight.numel() for weight in model.trained_state().values()),
        record=record,
        recipe=yaml_dump(record["recipe"], sort_keys=False),
        metrics=_METRICS,
    )
    card.save(folder / "README.md")

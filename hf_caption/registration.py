"""Make the models known to transformers' Auto classes and to `pipeline("image-to-text")`."""

import functools
import logging
import sys
from typing import Any

from transformers import AutoConfig, AutoModel, AutoModelForImageTextToText, AutoProcessor, pipelines

from .models.base.modeling_base import CaptionModel
from .models.baselines.modeling_lstm import CaptionLSTMModel
from .models.baselines.modeling_naic import CaptionNAICModel
from .models.baselines.modeling_transformer import CaptionTransformerModel
from .models.boficap.modeling_boficap import BoFiCapModel
from .models.integration.pipeline import CaptionPipeline
from .models.integration.processing import CaptionProcessor
from .models.parts.configuration import CaptionConfig
from .models.viscon.modeling_viscon import VisconModel

FAMILIES = (BoFiCapModel, CaptionTransformerModel, CaptionNAICModel, VisconModel, CaptionLSTMModel)
_TASK = "hf-caption"


@functools.cache
def register() -> None:
    for family in FAMILIES:
        config = family.config_class
        assert config is not None
        AutoConfig.register(config.model_type, config)
        AutoModel.register(config, family)
        AutoModelForImageTextToText.register(config, family)
        AutoProcessor.register(config, CaptionProcessor)
    pipelines.PIPELINE_REGISTRY.register_pipeline(_TASK, CaptionPipeline, pt_model=AutoModel, type="multimodal")
    _keep_image_to_text()


def _keep_image_to_text() -> None:
    """transformers 5 renames `image-to-text` before it looks in its registry. Exempt our models, and only ours.

    The renaming function is given the task alone, so the model is read from the arguments of its caller, `pipeline`.
    """
    rename = getattr(pipelines, "_resolve_deprecated_task", None)
    if rename is None:
        logging.getLogger(__name__).warning(
            f'With this version of transformers, pipeline("image-to-text") may not find hf-caption\'s models. '
            f'Use pipeline("{_TASK}"), or upgrade hf-caption.'
        )
        return

    def resolve(*args: Any, **kwargs: Any) -> Any:
        if args == ("image-to-text",) and not kwargs:
            arguments = sys._getframe(1).f_locals
            if isinstance(arguments.get("config"), CaptionConfig) or isinstance(arguments.get("model"), CaptionModel):
                return _TASK
        return rename(*args, **kwargs)

    pipelines._resolve_deprecated_task = resolve

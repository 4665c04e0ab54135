"""The parts of the graphs of a model's folder, traced here with torch."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...export import decoder_graph
from ...models.base.modeling_base import chosen_settings
from ..backends import warn_of_fallback
from ..runtime import use_onnx
from ..torch_model import TorchModel
from .graph_cache import Parts

logger = logging.getLogger(__name__)


def traced_parts(folder: Path, names: Sequence[str], every_way: bool) -> Parts:
    source = TorchModel(folder, names, "cpu")
    model, processor = source.model, source.processor
    use_onnx(model, processor)
    decoders: dict[str, Any] = {}
    for options in decoder_graph.traceable_options(model, every_way):
        logger.info(f"Exporting the decoder to ONNX ({options.graph}). This is done once.")
        try:
            decoders[options.graph] = decoder_graph.decoder_graph(model, options)
        except Exception as error:  # exporters raise many kinds
            decoders[options.graph] = None
            warn_of_fallback("decoder", error)
    config = vars(model.config) | ({} if model.config.names else {"vocabulary": processor.tokens()})
    backbone, weights = source.backbone.engine.graph.path, decoder_graph.decoder_weights(model)
    return Parts(backbone, decoders, weights, config, vars(processor), chosen_settings(model.generation_config))

"""Fast, steerable image captioning as native transformers models. Importing this package registers them."""

from .hub.bundled import default_model
from .models.configuration import BoFiCapConfig, CaptionNAICConfig, CaptionTransformerConfig
from .models.images import ImageError
from .models.modeling_boficap import BoFiCapModel
from .models.modeling_naic import CaptionNAICModel
from .models.modeling_transformer import CaptionTransformerModel
from .models.processing import CaptionProcessor
from .registration import register

__version__ = "0.1.0"
__all__ = [
    "BoFiCapConfig",
    "BoFiCapModel",
    "CaptionNAICConfig",
    "CaptionNAICModel",
    "CaptionProcessor",
    "CaptionTransformerConfig",
    "CaptionTransformerModel",
    "ImageError",
    "default_model",
]

register()

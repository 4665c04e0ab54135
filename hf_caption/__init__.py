"""Fast, steerable image captioning as native transformers models. Importing this package registers them."""

from .hub.bundled import default_model
from .inference.captioner import Captioner
from .models.configuration import (
    BoFiCapConfig,
    CaptionLSTMConfig,
    CaptionNAICConfig,
    CaptionTransformerConfig,
    VisconConfig,
)
from .models.errors import InputError
from .models.images import ImageError
from .models.modeling_boficap import BoFiCapModel
from .models.modeling_lstm import CaptionLSTMModel
from .models.modeling_naic import CaptionNAICModel
from .models.modeling_transformer import CaptionTransformerModel
from .models.modeling_viscon import VisconModel
from .models.processing import CaptionProcessor
from .registration import register

__version__ = "0.1.0"
__all__ = [
    "BoFiCapConfig",
    "BoFiCapModel",
    "CaptionLSTMConfig",
    "CaptionLSTMModel",
    "CaptionNAICConfig",
    "CaptionNAICModel",
    "CaptionProcessor",
    "CaptionTransformerConfig",
    "CaptionTransformerModel",
    "Captioner",
    "ImageError",
    "InputError",
    "VisconConfig",
    "VisconModel",
    "default_model",
]

register()

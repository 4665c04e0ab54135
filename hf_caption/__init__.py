"""Fast, steerable image captioning as native transformers models.

Importing this package imports neither torch nor transformers. The models are registered as soon as transformers is
imported, be that earlier or later.
"""

from typing import TYPE_CHECKING

from .import_hook import register_with_transformers
from .lazy import lazy_exports

if TYPE_CHECKING:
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

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "BoFiCapConfig": ".models.configuration",
        "BoFiCapModel": ".models.modeling_boficap",
        "CaptionLSTMConfig": ".models.configuration",
        "CaptionLSTMModel": ".models.modeling_lstm",
        "CaptionNAICConfig": ".models.configuration",
        "CaptionNAICModel": ".models.modeling_naic",
        "CaptionProcessor": ".models.processing",
        "CaptionTransformerConfig": ".models.configuration",
        "CaptionTransformerModel": ".models.modeling_transformer",
        "Captioner": ".inference.captioner",
        "ImageError": ".models.images",
        "InputError": ".models.errors",
        "VisconConfig": ".models.configuration",
        "VisconModel": ".models.modeling_viscon",
        "default_model": ".hub.bundled",
        "register": ".registration",
    },
)

register_with_transformers()

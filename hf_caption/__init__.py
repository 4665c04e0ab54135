"""Fast, steerable image captioning as native transformers models.

Importing this package imports neither torch nor transformers. The models are registered as soon as transformers is
imported, be that earlier or later.
"""

from typing import TYPE_CHECKING

from .import_hook import register_with_transformers
from .lazy import lazy_exports

if TYPE_CHECKING:
    from .core.errors import InputError
    from .core.pictures.images import ImageError
    from .hub.bundled import default_model
    from .inference.captioner import Captioner
    from .models.baselines.modeling_lstm import CaptionLSTMModel
    from .models.baselines.modeling_naic import CaptionNAICModel
    from .models.baselines.modeling_transformer import CaptionTransformerModel
    from .models.boficap.modeling_boficap import BoFiCapModel
    from .models.integration.processing import CaptionProcessor
    from .models.parts.configuration import (
        BoFiCapConfig,
        CaptionLSTMConfig,
        CaptionNAICConfig,
        CaptionTransformerConfig,
        VisconConfig,
    )
    from .models.viscon.modeling_viscon import VisconModel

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
        "BoFiCapConfig": ".models.parts.configuration",
        "BoFiCapModel": ".models.boficap.modeling_boficap",
        "CaptionLSTMConfig": ".models.parts.configuration",
        "CaptionLSTMModel": ".models.baselines.modeling_lstm",
        "CaptionNAICConfig": ".models.parts.configuration",
        "CaptionNAICModel": ".models.baselines.modeling_naic",
        "CaptionProcessor": ".models.integration.processing",
        "CaptionTransformerConfig": ".models.parts.configuration",
        "CaptionTransformerModel": ".models.baselines.modeling_transformer",
        "Captioner": ".inference.captioner",
        "ImageError": ".core.pictures.images",
        "InputError": ".core.errors",
        "VisconConfig": ".models.parts.configuration",
        "VisconModel": ".models.viscon.modeling_viscon",
        "default_model": ".hub.bundled",
        "register": ".registration",
    },
)

register_with_transformers()

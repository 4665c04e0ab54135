"""From photos to rows: the captioner, bulk runs and their outputs, the ONNX back end and attention pictures."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from ..lazy import lazy_exports

if TYPE_CHECKING:
    from .attention import attention_picture
    from .bulk import caption
    from .captioner import Captioner
    from .exporting import export
    from .runtime import use_onnx

    demo: Callable[..., None]

__all__ = ["Captioner", "attention_picture", "caption", "demo", "export", "use_onnx"]

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "Captioner": ".captioner",
        "attention_picture": ".attention",
        "caption": ".bulk",
        "demo": "..serving",  # released under this package's name
        "export": ".exporting",
        "use_onnx": ".runtime",
    },
)

"""From photos to rows: the captioner, bulk runs and their outputs, the ONNX back end and attention pictures."""

from typing import TYPE_CHECKING

from ..lazy import lazy_exports

if TYPE_CHECKING:
    from .attention import attention_picture
    from .bulk import caption
    from .captioner import Captioner
    from .exporting import export
    from .runtime import use_onnx

__all__ = ["Captioner", "attention_picture", "caption", "export", "use_onnx"]

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "Captioner": ".captioner",
        "attention_picture": ".attention",
        "caption": ".bulk",
        "export": ".exporting",
        "use_onnx": ".runtime",
    },
)

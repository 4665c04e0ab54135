"""Captioning files in bulk, the ONNX back end, attention pictures and the demo."""

from .attention import attention_picture
from .bulk import caption
from .runtime import use_onnx
from .webpage import demo

__all__ = ["attention_picture", "caption", "demo", "use_onnx"]

"""What `evaluate.load` reads. It copies this file elsewhere, so the import cannot be relative."""

from hf_caption.metrics import modules


class CaptionMetrics(modules.CaptionMetrics):
    pass

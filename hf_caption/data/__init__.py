"""Caption data sets, the vocabulary, and the caches of features and trees."""

from .loading import describe_data, load_captions

__all__ = ["describe_data", "load_captions"]

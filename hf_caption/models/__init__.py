"""The transformers models, which need the `torch` extra. Each family has a folder."""

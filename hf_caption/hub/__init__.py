"""Pretrained backbones, the bundled models and model cards."""

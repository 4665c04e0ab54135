"""The configs, and the layers that every family is built of."""

"""The one training loop, with its batches, objectives, validation and checkpoint."""

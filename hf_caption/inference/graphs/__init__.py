"""A model's ONNX graphs: found in the cache, or put together from their parts."""

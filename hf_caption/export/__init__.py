"""What makes graphs out of a PyTorch model: tracing, calibration and bundling. It needs the `torch` extra."""

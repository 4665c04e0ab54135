"""The processor, the pipeline and the checks of a saved folder."""

"""Having captions judged beside their photos."""

"""Making and refining an open vocabulary, and synthetic embeddings for text without photos."""

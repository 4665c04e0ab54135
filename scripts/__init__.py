"""Run each from the repository's root, as in `python -m scripts.docs.write_docs`."""

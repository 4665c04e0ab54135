"""The readers of each format of caption file, and what they collect."""

"""Choosing words: one at a time, or many at once."""

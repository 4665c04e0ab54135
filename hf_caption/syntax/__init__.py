"""Parsers, and the cutting of their trees into boxes."""

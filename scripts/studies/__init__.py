"""Measures of quality, and the papers' studies."""

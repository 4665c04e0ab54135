"""VISCON: a convolutional decoder."""

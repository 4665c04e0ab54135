"""Opening a picture of any kind, upright and in sRGB."""

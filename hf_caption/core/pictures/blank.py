"""Tell from its pixels that a picture shows nothing. A backbone would still find the thing that it is most like."""

import numpy as np

_FINE, _COARSE = 56, 8  # blocks a side. A fine block averages grain away, and a coarse one all but real shapes
_FLAT = 12 / 127.5  # the most that the fine blocks of a blank picture differ by
_DARK = 28 / 127.5 - 1  # the brightest fine block of a dark picture
_NOISE_SPREAD = 0.6, 1.6  # the spread of noise's coarse blocks, as a share of what independent fine blocks would give
_NOISE_KURTOSIS = 2.5, 3.5  # a normal distribution's is 3. Print, stars and patterns have others


def blank_caption(pixels: np.ndarray) -> str | None:
    """The caption of a dark, one-coloured or noisy picture, from values (3, size, size) between -1 and 1."""
    fine = _blocks(pixels, _FINE)
    if fine.max() < _DARK:
        return "a dark picture"
    if np.ptp(fine, axis=(1, 2)).max() < _FLAT or _is_noise(fine):
        return "a blank picture"
    return None


def _blocks(pixels: np.ndarray, count: int) -> np.ndarray:
    size = max(1, pixels.shape[-1] // count)
    end = pixels.shape[-1] // size * size
    rows = pixels[:, :end, :end].reshape(3, -1, size, end).mean(2)
    return np.mean([rows[..., start::size] for start in range(size)], axis=0)


def _is_noise(fine: np.ndarray) -> bool:
    fine = fine - fine.mean((1, 2), keepdims=True)
    coarse, variance = _blocks(fine, _COARSE), fine.var()
    spread = coarse.std() / np.sqrt(variance) * (fine.shape[-1] // coarse.shape[-1])
    if not _NOISE_SPREAD[0] < spread < _NOISE_SPREAD[1]:
        return False
    return _NOISE_KURTOSIS[0] < np.square(np.square(fine)).mean() / variance**2 < _NOISE_KURTOSIS[1]

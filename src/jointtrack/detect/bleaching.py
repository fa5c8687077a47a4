"""Making up for light that fades over a movie, since a detector knows cells at one brightness."""

import numpy as np
from scipy import ndimage

_FADED = 2.0  # from the first quarter of a movie to the last; detectors cope with less
_SPARE = 1.5  # the last frames are darker still than the last quarter's usual
_CLEAR = 3.0  # times the noise, whose own level is about half that
_STEADY = 9  # frames, among which a dividing cell's flash counts for nothing
_BLOCK = 4


def _level(frame: np.ndarray) -> float:
    """How bright the objects are, however many there are; NaN if there are none."""
    rows, columns = (n // _BLOCK * _BLOCK for n in frame.shape[-2:])
    if min(rows, columns) < 2 * _BLOCK:
        return np.nan
    blocks = np.mean([frame[..., k:rows:_BLOCK, k:columns:_BLOCK] for k in range(_BLOCK)], 0, np.float64)
    above = (blocks - np.median(blocks)).clip(min=0)
    level = (above**3).sum() / (np.square(above).sum() or 1)
    return level if level > _CLEAR * np.median(np.abs(np.diff(blocks))) else np.nan


def _usual(frames: np.ndarray, shares: list[float]) -> float:
    levels = np.array([_level(frames[int(share * len(frames))]) for share in shares])
    return np.nan if np.isnan(levels).sum() > 1 else float(np.nanmedian(levels))


def bleaching_gains(frames: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """For each frame, the factor that restores the first brightness. It is 1 unless the movie clearly fades.

    The `typical` frames are spread over the whole movie, of which `frames` may be a part.
    """
    first, last = _usual(typical, [0, 0.1, 0.2]), _usual(typical, [0.8, 0.9, 0.999])
    if len(typical) < 6 or not first > _FADED * last:
        return np.ones(len(frames))
    levels = np.array([_level(frame) for frame in frames])
    known = np.flatnonzero(np.isfinite(levels))
    if not len(known):
        return np.ones(len(frames))
    steady = ndimage.median_filter(levels[known], _STEADY, mode="nearest")
    return (first / np.interp(range(len(frames)), known, steady)).clip(1, _SPARE * first / last)

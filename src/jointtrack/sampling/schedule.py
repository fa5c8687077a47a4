"""Sites: the parts of a movie that a sampler works on side by side."""

import numpy as np


def assign_sites(
    places: np.ndarray, extent: np.ndarray, margin: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Number the boxes of a randomly shifted grid that hold any of the places.

    Args:
        places: Frame and position, shape (1 + ndim, n).
        extent: The size of a box along each of those axes: a run of frames, and a tile.
        margin: Along each axis, how near to another box a place is hemmed in.
        rng: Draws the shift, which therefore does not depend on the sampler's state.

    Returns:
        The site of each place, from 0, and whether it is hemmed in.
    """
    flat, hemmed = np.zeros(places.shape[1], np.int64), np.zeros(places.shape[1], bool)
    for along, side, near, shift in zip(places, extent, margin, rng.random(len(extent)), strict=True):
        scaled = along * np.float32(1 / side) + np.float32(shift)
        box = scaled.astype(np.int32)
        if (last := box.max(initial=0)) > (first := box.min(initial=last)):
            flat = flat * (last + 1) + box
            hemmed |= np.abs(scaled - np.rint(scaled).clip(first + 1, last)) < near / side
    return (np.cumsum(np.bincount(flat) > 0) - 1)[flat].astype(np.int32), hemmed

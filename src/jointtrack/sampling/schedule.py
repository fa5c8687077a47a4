"""Sites: the parts of a movie that a sampler works on side by side."""

import numpy as np


def assign_sites(places: np.ndarray, extent: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Number the boxes of a randomly shifted grid that hold any of the places.

    Args:
        places: Frame and position, shape (n, 1 + ndim).
        extent: The size of a box along each of those axes: a run of frames, and a tile.
        rng: Draws the shift, which therefore does not depend on the sampler's state.

    Returns:
        The site of each place, from 0.
    """
    boxes = np.floor(places / extent + rng.random(len(extent))).astype(np.int64)
    boxes -= boxes.min(axis=0, initial=0)
    flat = np.ravel_multi_index(tuple(boxes.T), boxes.max(axis=0, initial=0) + 1)
    return (np.cumsum(np.bincount(flat) > 0) - 1)[flat].astype(np.int32)

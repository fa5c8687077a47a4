"""The usual way from a network's maps to masks, with scikit-image."""

from typing import Any

import numpy as np
from skimage.measure import label
from skimage.morphology import remove_small_objects
from skimage.segmentation import watershed

from .shared import ball_size, with_defaults

GRID: dict[str, list] = {
    "threshold": [0.3, 0.15, 0.08, 0.05, 0.5],  # Of the foreground probability.
    "seed_depth": [0.15, 0.1, 0.2, 0.25],  # Seeds are further than this from a boundary, in diameters.
    "min_diameter": [0.3, 0.2, 0.45],  # In diameters.
}


def watershed_masks(
    foreground_probability: np.ndarray, distance: np.ndarray, diameter: float, **settings: Any
) -> np.ndarray:
    """The cells of one frame. The predicted `distance` to a boundary and `diameter` are in pixels."""
    chosen = with_defaults(GRID, settings)
    foreground = foreground_probability > chosen.threshold
    seeds = label(foreground & (distance > chosen.seed_depth * diameter))
    cells = watershed(-distance, seeds, mask=foreground)
    return remove_small_objects(cells, max_size=int(ball_size(chosen.min_diameter * diameter, cells.ndim)))

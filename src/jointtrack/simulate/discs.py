"""Artificial segmentations of round cells with a nucleus (4.3.2)."""

import numpy as np

BACKGROUND, CYTOPLASM, NUCLEUS = range(3)
_NUCLEUS = 0.45  # of the cell's radius
_SPREAD, _GAP = 0.1, 0.4  # likewise
_THROWS = 6  # for each square of a cell's diameter


def disc_cells(count: int, side: int, diameter: float, rng: np.random.Generator) -> np.ndarray:
    """Labels of shape (count, side, side). Cells are thrown at random, and stay if they touch no other."""
    radius, reach = diameter / 2, side + diameter
    throws = max(round(_THROWS * (reach / diameter) ** 2), 1)
    centres = rng.uniform(-radius, side + radius, (count, throws, 2))
    radii = radius * rng.uniform(1 - _SPREAD, 1 + _SPREAD, (count, throws))
    stays = np.zeros((count, throws), bool)
    for throw in range(throws):
        room = np.linalg.norm(centres - centres[:, throw, None], axis=-1) - radii - radii[:, throw, None]
        stays[:, throw] = ~(stays & (room < _GAP * radius)).any(1)
    labels, pixels = np.zeros((count, side, side), np.uint8), np.arange(side)
    for image, centre, size, kept in zip(labels, centres, radii, stays, strict=True):
        y, x = ((pixels - centre[kept, axis, None]) / size[kept, None] for axis in (0, 1))
        nearest = np.sqrt((y[:, :, None] ** 2 + x[:, None] ** 2).min(0))
        image[nearest < 1], image[nearest < _NUCLEUS] = CYTOPLASM, NUCLEUS
    return labels


def noisy_images(labels: np.ndarray, noise: float, rng: np.random.Generator) -> np.ndarray:
    """Each label is brighter by 1 than the one before."""
    return rng.normal(labels, noise).astype(np.float32)

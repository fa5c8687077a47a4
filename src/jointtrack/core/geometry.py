"""Sizes, places and overlaps of labelled regions, in any number of dimensions."""

import math

import numpy as np
from numpy.typing import ArrayLike


def ball_diameter(volume: ArrayLike, ndim: int) -> np.ndarray:
    """The diameter of the disc or ball with the given area or volume."""
    unit_ball = math.pi ** (ndim / 2) / math.gamma(ndim / 2 + 1)
    return 2 * (np.asarray(volume) / unit_ball) ** (1 / ndim)


def regions(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The positive values in a label image, with the pixel count and centroid of each."""
    pixels = np.flatnonzero(labels > 0)
    values, region, size = np.unique(labels.ravel()[pixels], return_inverse=True, return_counts=True)
    sums = [np.bincount(region, along, len(values)) for along in np.unravel_index(pixels, labels.shape)]
    return values, size, np.stack(sums, axis=1) / size[:, None]


def edge_distance(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """How far points, shape (n, ndim), lie from the frame's nearest edge in y or x."""
    in_plane = points[:, -2:]
    return np.minimum(in_plane, np.array(shape[-2:]) - 1 - in_plane).min(axis=1)


def are_passing(to_edge: np.ndarray, step: np.ndarray, typical_step: float) -> np.ndarray:
    """Whether the ends of links are rather one cell that leaves the field and another that enters it.

    Lengths are in cell diameters, and `to_edge` has a row for each end.
    """
    return (to_edge.max(axis=0) < 0.5) & (step > max(1, 4 * typical_step))


def interior(shape: tuple[int, ...], border: int) -> tuple[slice, ...]:
    """Indexes the pixels that are further than `border` from the frame's edge in y and x."""
    return (slice(None),) * (len(shape) - 2) + tuple(slice(border, max(n - border, 0)) for n in shape[-2:])


def nearest_resize(labels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resample a label image, with pixel centres aligned."""
    for axis, (old, new) in enumerate(zip(labels.shape, shape, strict=True)):
        if old != new:
            labels = labels.take((2 * np.arange(new) + 1) * old // (2 * new), axis=axis)
    return labels


def rescaled(
    pixels: tuple[np.ndarray, ...], old: tuple[int, ...], new: tuple[int, ...]
) -> tuple[np.ndarray, ...]:
    """Where the centres of pixels fall in an image that is resampled from one shape to another."""
    return tuple((2 * along + 1) * n // (2 * m) for along, m, n in zip(pixels, old, new, strict=True))

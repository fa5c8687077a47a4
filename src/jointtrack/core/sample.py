"""A sampled solution, reduced to what measurements need."""

from dataclasses import dataclass

import numpy as np

from jointtrack.core.lineage import Lineage


@dataclass(frozen=True)
class Sample:
    """A row per cell, before outlines are drawn and the border is left out. Lengths are in pixels along x.

    Attributes:
        step: How far it has moved per frame; NaN at the start of a track.
        position: Shape (cells, axes).
        size: The area or volume.
        covariance: Of the cell's pixels, shape (cells, axes, axes).
    """

    frame: np.ndarray
    step: np.ndarray
    position: np.ndarray
    size: np.ndarray
    covariance: np.ndarray

    @classmethod
    def of(cls, lineage: Lineage, position: np.ndarray, size: np.ndarray, covariance: np.ndarray) -> "Sample":
        frame, before = lineage.frame, lineage.predecessor
        frames = np.where((before < 0) | lineage.is_daughter(), np.nan, frame - frame[before])
        step = np.linalg.norm(position - position.take(before, axis=0), axis=1) / frames
        return cls(frame, step, position, size, covariance)

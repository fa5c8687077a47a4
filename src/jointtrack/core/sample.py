"""A sampled solution, reduced to what measurements need."""

from dataclasses import dataclass

import numpy as np

from jointtrack.core.lineage import Lineage


@dataclass(frozen=True)
class Sample:
    """A row per node, before outlines are drawn and the border is left out. Lengths are in pixels along x.

    Attributes:
        position: Shape (nodes, axes).
        size: The area or volume.
        covariance: Of the cell's pixels, shape (nodes, axes, axes).
    """

    lineage: Lineage
    position: np.ndarray
    size: np.ndarray
    covariance: np.ndarray

"""Annotations of one movie."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from jointtrack.core.lineage import Lineage

UNLABELLED = -1


@dataclass(frozen=True)
class Truth:
    """What the Cell Tracking Challenge provides. Each mapping takes a frame number to a label image.

    Attributes:
        lineage: Its labels are those of `markers`.
        markers: A mark on every cell, in every frame. A mark need not show the cell's shape.
        gold: Exact outlines, in some frames and of some cells. Slices that nobody outlined are `UNLABELLED`.
        silver: Computed outlines of nearly all cells; may be empty.
    """

    lineage: Lineage
    markers: Mapping[int, np.ndarray]
    gold: Mapping[int, np.ndarray]
    silver: Mapping[int, np.ndarray]

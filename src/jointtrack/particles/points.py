"""The places that a particle may take."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jointtrack.sampling.kernel import Launcher
from jointtrack.sampling.nearest import AnySearch


@dataclass(frozen=True)
class Points:
    """Peaks of a score map, or the rows of a table, sorted by frame. Lengths have one unit along all axes.

    Attributes:
        times: The frames that were recorded, in order.
        extent: Of the field, along each axis.
        position: Shape (points, ndim).
        variance: Of a position along one axis.
        height: Of a peak, in standard deviations of the noise. A table has none.
        footprint: The area, or volume, over which a peak of height 1 leaves a position open.
        evidence: A network's log-likelihood ratio, summed over a peak. It replaces that of the height.
    """

    times: np.ndarray
    extent: np.ndarray
    frame: np.ndarray
    position: np.ndarray
    variance: np.ndarray
    height: np.ndarray | None = None
    footprint: float = 1.0
    evidence: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def ndim(self) -> int:
        return self.position.shape[1]

    @cached_property
    def rank(self) -> np.ndarray:
        """The place of each point's frame among `times`."""
        return self.times.searchsorted(self.frame)

    def select(self, rows: np.ndarray) -> "Points":
        names = "frame", "position", "variance", "height", "evidence"
        columns = {name: column[rows] for name in names if (column := getattr(self, name)) is not None}
        return replace(self, **columns)

    def moved(self, offset: np.ndarray) -> "Points":
        """By a vector for each of `times`."""
        return replace(self, position=self.position + offset[self.rank]) if offset.any() else self

    def at_edges(self, max_gap: int) -> tuple[np.ndarray, np.ndarray]:
        """For each of `times`, whether no link can reach it from an earlier frame, and from a later one."""
        apart = np.diff(self.times) > max_gap + 1
        return np.r_[True, apart], np.r_[apart, True]


class Neighbours:
    """The points that lie nearest to each other."""

    def __init__(self, rank: np.ndarray, position: np.ndarray, launcher: Launcher) -> None:
        self._rank, self._position, self._search = rank, position, AnySearch(rank, position, launcher)

    def nearest(self, ahead: int, count: int, within: float = np.inf) -> np.ndarray:
        """For each point, the nearest ones so many frames ahead: shape (points, count), −1 where too few."""
        return self._search.nearest(self._rank + ahead, self._position, count, within)

    def pairs(self, ahead: int, count: int, within: float) -> tuple[np.ndarray, np.ndarray]:
        found = self.nearest(ahead, count, within).ravel()
        at = np.flatnonzero(found >= 0)
        return at // count, found[at].astype(np.int64)

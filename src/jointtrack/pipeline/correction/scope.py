"""What a tracker may change after an edit: the surroundings of the edited tracks, for some frames."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from jointtrack.pipeline.correction.cells import Cells
from jointtrack.pipeline.correction.edits import Edited

NEAR = 12, 3.0  # frames on either side, and cell diameters
_CLEAR = 0.3  # cell diameters around an empty point, in which no new cell has its centre


@dataclass(frozen=True)
class Zone:
    """Balls of a radius around seeds, each in its own frame. Lengths are in cell diameters."""

    frame: np.ndarray
    position: np.ndarray
    radius: float

    @classmethod
    def around(cls, cells: Cells, touched: np.ndarray, frames: int, radius: float) -> "Zone":
        """Where the touched nodes lie, and where their ancestors and offspring do, for so many frames."""
        position, heirs = cells.scaled(cells.centroid), np.flatnonzero(cells.predecessor >= 0)
        heirs = heirs[cells.frame[heirs] - cells.frame[cells.predecessor[heirs]] <= 2]
        earlier, later = np.isin(np.arange(len(cells)), touched), np.isin(np.arange(len(cells)), touched)
        for _ in range(frames):
            earlier[cells.predecessor[heirs[earlier[heirs]]]] = True
            later[heirs] |= later[cells.predecessor[heirs]]
        kin, lags = earlier | later, np.arange(-frames, frames + 1)
        frame = np.append(cells.frame[kin], cells.frame[touched, None] + lags)
        position = np.concatenate([position[kin], position[touched].repeat(len(lags), axis=0)])
        return cls(frame.clip(0, cells.frames - 1), position, radius)

    @cached_property
    def frames(self) -> range:
        return range(self.frame.min(), self.frame.max() + 1)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(np.column_stack([2 * self.radius * self.frame, self.position]))

    def holds(self, frame: np.ndarray, position: np.ndarray) -> np.ndarray:
        held = np.isin(frame, self.frame)
        places = np.column_stack([2 * self.radius * frame[held], position[held]])
        held[held] = np.isfinite(self._tree.query(places, distance_upper_bound=self.radius)[0])
        return held


def touched_nodes(before: Cells, after: Cells) -> np.ndarray:
    """Those of `after` that are new, or that have other links. Its column `was` has their old numbers."""
    was = after.columns["was"]
    source = np.append(np.where(was < 0, -2, was), -1)[after.predecessor]
    is_changed = (was < 0) | (np.append(before.predecessor, -1)[was] != source)
    old, new = (np.bincount(c.predecessor + 1, minlength=len(c) + 2)[1:] for c in (before, after))
    is_changed |= old[was] != new[:-1]
    return np.setdiff1d(np.append(np.flatnonzero(is_changed), after.predecessor[is_changed]), [-1])


class Scope:
    """Attributes named `is_…` have a value for each node.

    Attributes:
        barred: Shape (2, pairs): nodes that may not be linked.
        is_open_in, is_open_out: Whether it may get another predecessor, and other successors.
        is_loose: Whether it may be removed or reshaped.
    """

    def __init__(self, edited: Edited, touched: np.ndarray, barred: np.ndarray, empty: np.ndarray) -> None:
        self.cells = cells = edited.cells
        self.touched, self.barred, self._counted = (
            touched,
            barred[:, (barred >= 0).all(axis=0)],
            edited.counted,
        )
        self.empty = np.concatenate([edited.empty, empty])
        self.zone, self.position = Zone.around(cells, touched, *NEAR), cells.scaled(cells.centroid)
        self.is_near = self.zone.holds(cells.frame, self.position)
        self.is_open_out = self.is_near & ~np.isin(np.arange(len(cells)), cells.predecessor[~self.is_near])
        self.is_open_in = self.is_near & np.append(self.is_open_out, True)[cells.predecessor]
        is_pinned = np.any([cells.columns[name] for name in ("pinned", "barred_in", "barred_out")], axis=0)
        self.is_loose = self.is_open_in & self.is_open_out & ~is_pinned

    def admits(self, frame: np.ndarray, position: np.ndarray) -> np.ndarray:
        """Whether new cells may have these centres."""
        cleared = Zone(self.empty[:, 0], self.cells.scaled(self.empty[:, 1:]), _CLEAR)
        return self.zone.holds(frame, position) & ~cleared.holds(frame, position)

    def spliced(
        self,
        cells: Cells,
        is_gone: np.ndarray,
        predecessor: np.ndarray,
        drawn: tuple[np.ndarray, np.ndarray],
        new: dict[str, np.ndarray],
    ) -> Cells:
        """With a tracker's answer, of which only what lies within this scope counts.

        Args:
            cells: The scope's own, but for their columns.
            predecessor, new: As for `Cells.redrawn`.
            drawn: The new node, counted from 0, and the flat index of each new pixel.
        """
        (node, pixels), old, added = drawn, len(cells), len(predecessor) - len(cells)
        runs = cells.objects.runs.relabelled(
            np.arange(old + 1) * np.append(False, ~(is_gone & self.is_loose))
        )
        is_free = (runs.at(pixels) == 0) & ~np.isin(pixels, self._counted)
        fits = 2 * np.bincount(node, is_free, added) > np.bincount(node, minlength=added)
        fits[node[np.isin(pixels, cells.flat(self.empty))]] = False
        is_free &= fits[node]
        is_held = np.append(~self.is_open_in, np.zeros(added, bool))
        predecessor = np.where(is_held, np.pad(cells.predecessor, (0, added)), predecessor)
        return cells.redrawn(runs.overwritten(pixels[is_free], old + 1 + node[is_free]), predecessor, new)

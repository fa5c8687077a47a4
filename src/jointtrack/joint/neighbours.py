"""Which candidates in nearby frames could be the same cell, or its daughters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.spatial import KDTree

from jointtrack.core.groups import count_pairs
from jointtrack.detect.candidates import Candidates, Origin
from jointtrack.joint.problem import NONE

_SIZE_WEIGHT = 0.5  # cell diameters of distance that count as much as a factor of e in size
_DAUGHTER_POOL = 10
_WORST_DIVISION = 3.0


@dataclass(frozen=True)
class Limits:
    """Caps on the transitions of each candidate, which keep the tables linear in the number of cells.

    Attributes:
        max_step: In cell diameters per frame.
        max_gap: Frames in a row in which a cell may go unseen.
        links: The nearest this many are kept in each adjacent frame.
        gap_links: The same for each frame further off.
    """

    max_step: float
    max_gap: int
    links: int
    gap_links: int
    divisions: int


class FrameSearch:
    """Finds the points that lie nearest to a place within one frame."""

    _APART = 1e6  # between frames, so that one tree serves for all

    def __init__(self, frame: np.ndarray, points: np.ndarray) -> None:
        self._tree = KDTree(np.column_stack([frame * self._APART, points]), balanced_tree=False)

    def nearest(self, frame: np.ndarray, points: np.ndarray, count: int, within: float = 1e5) -> np.ndarray:
        """Shape (places, count), with NONE where there are too few."""
        places = np.column_stack([frame * self._APART, points])
        ranks, threads = range(1, count + 1), torch.get_num_threads()
        found = self._tree.query(places, ranks, distance_upper_bound=min(within, 1e5), workers=threads)[1]
        return np.where(found < self._tree.n, found, NONE)


class Neighbourhood:
    """The candidates as they stand, with lengths in typical cell diameters."""

    def __init__(self, candidates: Candidates) -> None:
        self.candidates, self.frame = candidates, candidates.frame
        self.position = candidates.position / candidates.unit
        self.diameter = candidates.diameter / candidates.unit
        self.log_size = candidates.ndim * np.log(self.diameter)
        self._first_choice = np.flatnonzero(candidates.origin == Origin.FIRST_CHOICE)

    def distance(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        step = self.position[one] - self.position[other]
        return np.sqrt(np.einsum("...i,...i", step, step))

    @cached_property
    def likely(self) -> tuple[np.ndarray, np.ndarray]:
        """The nearest first-choice cell in the frame before, and in the frame after; itself if there is none.

        These stand in for a track's neighbours in features, which then do not depend on the state.
        """
        search = FrameSearch(self.frame[self._first_choice], self.position[self._first_choice])
        found = (search.nearest(self.frame + lag, self.position, 1)[:, 0] for lag in (-1, 1))
        before, after = (np.where(f == NONE, np.arange(len(f)), self._first_choice[f]) for f in found)
        return before, after

    @cached_property
    def typical_step(self) -> float:
        cells = self._first_choice
        return float(np.median(self.distance(cells, self.likely[1][cells]))) if len(cells) else 0.0

    @cached_property
    def _points(self) -> np.ndarray:
        return np.column_stack([self.position, _SIZE_WEIGHT * self.log_size])

    @cached_property
    def _search(self) -> FrameSearch:
        return FrameSearch(self.frame, self._points)

    def links(self, since: int, limits: Limits) -> np.ndarray:
        """Rows of (source, target, NONE) with an end among the candidates from `since` on."""
        new, ends = np.arange(since, len(self.frame)), []
        for lag in range(1, min(limits.max_gap + 1, len(self.candidates.labels)) + 1):
            count, reach = limits.links if lag == 1 else limits.gap_links, limits.max_step * lag**0.5
            for sign in (1, -1):
                found = self._search.nearest(
                    self.frame[new] + sign * lag, self._points[new], count, reach + 2
                )
                pairs = np.stack([np.repeat(new, count), found.ravel()][::sign])[:, found.ravel() != NONE]
                ends.append(pairs[:, self.distance(*pairs) <= reach])
        source, target, _ = count_pairs(*np.concatenate(ends, axis=1))
        return np.stack([source, target, np.full_like(source, NONE)], axis=1, dtype=np.int32)

    def divisions(self, mothers: np.ndarray, since: int, limits: Limits) -> np.ndarray:
        """The mothers' most symmetric pairs of daughters, where one of the three is from `since` on."""
        halved = self._points[mothers] - [0, 0, 0, _SIZE_WEIGHT * np.log(2)]
        pool = self._search.nearest(self.frame[mothers] + 1, halved, _DAUGHTER_POOL, limits.max_step + 2)
        usable = (pool != NONE) & (self.distance(mothers[:, None], pool) <= limits.max_step)
        offset = (self.position[pool] - self.position[mothers, None]).astype(np.float32)
        growth = (self.log_size[pool] - self.log_size[mothers, None]).astype(np.float32)
        i, j = np.triu_indices(_DAUGHTER_POOL, 1)
        cost = (
            0.5 * np.linalg.norm(offset[:, i] + offset[:, j], axis=2)
            + 0.2 * np.linalg.norm(offset[:, i] - offset[:, j], axis=2)
            + np.abs(growth[:, i] - growth[:, j])
            + 0.5 * np.abs(growth[:, i] + growth[:, j] + np.log(4)) / 2
        )
        cost[~(usable[:, i] & usable[:, j])] = np.inf
        row, pair = np.nonzero(cost < _WORST_DIVISION)
        if len(row):
            clash = self._overlapping[pool[row, i[pair]], pool[row, j[pair]]]
            cost[row[clash], pair[clash]] = np.inf
        best = np.argsort(cost, axis=1, kind="stable")[:, : limits.divisions]
        row, rank = np.nonzero(np.take_along_axis(cost, best, axis=1) < _WORST_DIVISION)
        pair = best[row, rank]
        rows = np.stack([mothers[row], pool[row, i[pair]], pool[row, j[pair]]], axis=1, dtype=np.int32)
        return rows[rows.max(axis=1) >= since]

    @cached_property
    def _overlapping(self) -> np.ndarray:
        return self.candidates.members @ self.candidates.members.T

"""Which candidates in nearby frames could be the same cell, or its daughters."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from jointtrack.core.geometry import are_passing, edge_distance
from jointtrack.core.groups import count_pairs
from jointtrack.detect.candidates import Candidates, Origin
from jointtrack.joint.problem import NONE
from jointtrack.sampling.alignment import CELL_JITTER, alignment
from jointtrack.sampling.kernel import Kernel, jitable
from jointtrack.sampling.nearest import FrameSearch, shortlist

_SIZE_WEIGHT = 0.5  # cell diameters of distance that count as much as a factor of e in size
_MOST_GROWTH = 3.0  # log size, for a partner at the limit of reach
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


@jitable
def _within(one: Any, other: Any, reach: float) -> bool:
    return (one[0] - other[0]) ** 2 + (one[1] - other[1]) ** 2 + (one[2] - other[2]) ** 2 <= reach**2


@jitable
def _asymmetry(mother: Any, one: Any, other: Any) -> float:
    """Daughters have half their mother's size each, and lie close by on either side of her."""
    drift = apart = 0.0
    for axis in range(3):
        drift += (one[axis] + other[axis] - 2 * mother[axis]) ** 2
        apart += (one[axis] - other[axis]) ** 2
    growth = (one[3] + other[3] - 2 * mother[3]) / _SIZE_WEIGHT + math.log(4.0)
    unequal = abs(one[3] - other[3]) / _SIZE_WEIGHT
    return 0.5 * math.sqrt(drift) + 0.2 * math.sqrt(apart) + unequal + 0.25 * abs(growth)


@jitable
def _disjoint(starts: Any, members: Any, one: int, other: int) -> bool:
    disjoint = True
    for a in range(starts[one], starts[one + 1]):
        for b in range(starts[other], starts[other + 1]):
            disjoint &= members[a] != members[b]
    return disjoint


@Kernel
def pair_up(
    index: int,
    mothers: Any,
    pools: Any,
    points: Any,
    starts: Any,
    members: Any,
    reach: float,
    pairs: Any,
    costs: Any,
) -> None:
    """Shortlist the pairs in a mother's pool of daughters, as `_DAUGHTER_POOL` i + j."""
    mother, pool = points[mothers[index]], pools[index]
    for j in range(1, _DAUGHTER_POOL):
        if pool[j] == NONE or not _within(mother, points[pool[j]], reach):
            continue
        for i in range(j):
            if _within(mother, points[pool[i]], reach) and _disjoint(starts, members, pool[i], pool[j]):
                cost = _asymmetry(mother, points[pool[i]], points[pool[j]])
                shortlist(pairs[index], costs[index], _DAUGHTER_POOL * i + j, cost)


class Neighbourhood:
    """The candidates as they stand, with lengths in typical cell diameters.

    Attributes:
        offset: The `alignment` of each frame, in the candidates' own unit. `position` includes it.
    """

    def __init__(self, candidates: Candidates, offset: np.ndarray | None = None) -> None:
        self.candidates, self.frame, self.launcher = candidates, candidates.frame, candidates.launcher
        self.diameter = (candidates.diameter / candidates.unit).astype(np.float32)
        self.log_size = candidates.ndim * np.log(self.diameter)
        self._first_choice = np.flatnonzero(candidates.origin == Origin.FIRST_CHOICE)
        self._linkable = np.arange(len(candidates))
        self.offset = self._alignment() if offset is None else offset
        self.position = self.aligned(self.frame, candidates.position).astype(np.float32)

    def _alignment(self) -> np.ndarray:
        found, cells = self.candidates, self._first_choice
        seen = found.frame[cells], found.position[cells, -found.ndim :], found.shape[0]
        offset = alignment(*seen, CELL_JITTER * found.unit, self.launcher)
        return np.pad(offset, [(0, 0), (3 - found.ndim, 0)])

    def aligned(self, frame: np.ndarray, position: np.ndarray) -> np.ndarray:
        """From places in the image to those in a field that holds still."""
        return (position + self.offset.take(frame, axis=0)) / self.candidates.unit

    def seen_in(self, frame: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Where in the image these cells would lie in other frames if they held still."""
        return self.candidates.position[cells] + self.offset[self.frame[cells]] - self.offset[frame]

    def overlap(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return self.candidates.overlap(one, other, self.offset)

    def renewed(self) -> Self:
        """For the candidates as they now are. What holds for the whole movie is not measured again."""
        new = type(self)(self.candidates, self.offset)
        new.typical_step, new.clear_frames = self.typical_step, self.clear_frames
        return new

    def rule_out(self, hopeless: np.ndarray) -> None:
        """Leave these candidates out of all transitions. Call it before asking for any."""
        self._linkable = np.flatnonzero(~hopeless)

    def linkable(self, since: int) -> np.ndarray:
        return self._linkable[np.searchsorted(self._linkable, since) :]

    def distance(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        step = self.position.take(one, axis=0) - self.position.take(other, axis=0)
        return np.sqrt(step[..., 0] ** 2 + step[..., 1] ** 2 + step[..., 2] ** 2)

    @cached_property
    def inland(self) -> np.ndarray:
        """Shape (candidates, 2): the distance to the edge of what its frame shares with the last and next."""
        found = self.candidates
        pixels = [edge_distance(found.position / found.spacing, found.shape)] * 2
        for side, lag in enumerate((-1, 1) if self.offset.any() else ()):
            there = self.seen_in((self.frame + lag).clip(0, found.shape[0] - 1), np.arange(len(found)))
            pixels[side] = np.minimum(pixels[side], edge_distance(there / found.spacing, found.shape))
        return np.stack(pixels, axis=1) * found.spacing[-1] / found.unit

    @cached_property
    def likely(self) -> tuple[np.ndarray, np.ndarray]:
        """The nearest first-choice cell in the frame before, and in the frame after; itself if there is none.

        These stand in for a track's neighbours in features, which then do not depend on the state.
        """
        search = FrameSearch(self.frame, self.position, self.launcher, self._first_choice)
        found = (search.nearest(self.frame + lag, self.position, 1)[:, 0] for lag in (-1, 1))
        before, after = (np.where(f == NONE, np.arange(len(f)), f) for f in found)
        return before, after

    @cached_property
    def typical_step(self) -> float:
        cells = self._first_choice
        return float(np.median(self.distance(cells, self.likely[1][cells]))) if len(cells) else 0.0

    @cached_property
    def clear_frames(self) -> np.ndarray:
        """How many frames come before each, not counting those that lost most of their cells."""
        cells = np.pad(np.bincount(self.frame[self._first_choice], minlength=self.candidates.shape[0]), 1)
        return np.append(0, np.cumsum(2 * cells[1:-1] >= np.maximum(cells[:-2], cells[2:]).clip(min=1)))

    @cached_property
    def _points(self) -> np.ndarray:
        return np.column_stack([self.position, _SIZE_WEIGHT * self.log_size])

    @cached_property
    def _search(self) -> FrameSearch:
        return FrameSearch(self.frame, self._points, self.launcher, self._linkable)

    def links(self, since: int, limits: Limits) -> np.ndarray:
        """Rows of (source, target, NONE) with an end among the candidates from `since` on."""
        ends = [np.zeros((2, 0), int)]
        for lag in range(1, min(limits.max_gap + 1, self.candidates.shape[0]) + 1):
            count, reach = limits.links if lag == 1 else limits.gap_links, limits.max_step * lag**0.5
            within = math.hypot(reach, _SIZE_WEIGHT * _MOST_GROWTH)
            for sign in (1, -1):
                cells = self.linkable(since)
                if lag > 1:  # two cells that are each other's nearest need no gap
                    onward, back = self.likely[::-sign]
                    cells = cells[(back[onward[cells]] != cells) | (onward[cells] == cells)]
                found = self._search.nearest(
                    self.frame[cells] + sign * lag, self._points[cells], count, within
                )
                entry = np.flatnonzero(found != NONE)
                pairs = np.stack([cells[entry // count], found.ravel()[entry]][::sign])
                ends.append(pairs.compress(self.distance(*pairs) <= reach, axis=1))
        source, target, _ = count_pairs(*np.concatenate(ends, axis=1))
        rows = np.stack([source, target, np.full_like(source, NONE)], axis=1, dtype=np.int32)
        return rows.compress(~self._are_passing(source, target), axis=0)

    def _are_passing(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        to_edge = np.stack([self.inland[:, 1].take(source), self.inland[:, 0].take(target)])
        return are_passing(to_edge, self.distance(source, target), self.typical_step)

    def divisions(self, mothers: np.ndarray, since: int, limits: Limits) -> np.ndarray:
        """The mothers' most symmetric pairs of daughters, where one of the three is from `since` on."""
        put, members, shape = self.launcher.put, self.candidates.members, (len(mothers), limits.divisions)
        halved = self._points[mothers] - np.array([0, 0, 0, _SIZE_WEIGHT * np.log(2)], np.float32)
        within = math.hypot(limits.max_step, _SIZE_WEIGHT * _MOST_GROWTH)
        pool = self._search.nearest(self.frame[mothers] + 1, halved, _DAUGHTER_POOL, within)
        lists = (array.astype(np.int32, copy=False) for array in (members.indptr, members.indices))
        pairs, costs = put(np.full(shape, NONE, np.int32)), put(np.full(shape, _WORST_DIVISION, np.float32))
        tables = map(put, (mothers.astype(np.int32), pool, self._points, *lists))
        self.launcher.run(pair_up, len(mothers), *tables, float(limits.max_step), pairs, costs)
        pairs = self.launcher.get(pairs).ravel()
        entry = np.flatnonzero(pairs != NONE)
        row, (i, j) = entry // limits.divisions, np.divmod(pairs[entry], _DAUGHTER_POOL)
        ends = mothers[row], pool[row, i], pool[row, j]
        return np.stack(ends, axis=1, dtype=np.int32).compress(np.maximum.reduce(ends) >= since, axis=0)

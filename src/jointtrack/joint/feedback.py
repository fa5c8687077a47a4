"""The tracker's side of feedback: where frames disagree, and what to ask the detector."""

from dataclasses import dataclass

import numpy as np

from jointtrack.core.groups import expand
from jointtrack.core.lineage import follow
from jointtrack.detect.propose import Cuts, Requests, Searches
from jointtrack.joint.neighbours import Neighbourhood
from jointtrack.joint.problem import FIRST, NONE, SECOND, SOURCE, Problem, State, arrivals, linked_neighbours
from jointtrack.sampling.nearest import FrameSearch

_SWALLOWED = 0.15  # a track ran into a cell if that covers this share of its last shape
_HALF_OUT = 0.4  # cell diameters from the edge
_MANY = 3  # so many cells do not all fade in one frame
_TOUCHING = 1.5  # two cells may be one if their centres are within this many mean diameters


@dataclass(frozen=True)
class Reach:
    """How many frames a request covers: from a collision, back from a division, and beyond a track's end."""

    collision: int
    division: int
    end: int


@dataclass(frozen=True)
class Doubts:
    """Requests, with the grounds for their cuts.

    Attributes:
        grounds: Rows of (the cell to cut, the two cells that it may hold), in the order of the cuts.
        is_mother: Whether those two are its daughters.
    """

    requests: Requests
    grounds: np.ndarray
    is_mother: np.ndarray

    def by_kind(self) -> dict[str, np.ndarray]:
        return {"cut": self.grounds[~self.is_mother], "parting": self.grounds[self.is_mother]}


def _collisions(around: Neighbourhood, on: np.ndarray, loose: np.ndarray, lag: int) -> np.ndarray:
    """Rows of (loose end, the cell that lies where it should go on)."""
    candidates, position = around.candidates, around.position
    search = FrameSearch(candidates.frame, position, candidates.launcher, on)
    near = search.nearest(candidates.frame[loose] + lag, position[loose], 3)
    shared = around.overlap(np.repeat(loose, 3), near.ravel()).reshape(-1, 3) * (near != NONE)
    host = near[np.arange(len(loose)), shared.argmax(axis=1)]
    return np.stack([loose, host], axis=1)[shared.max(axis=1) >= _SWALLOWED * candidates.count[loose]]


def _searches(around: Neighbourhood, active: np.ndarray, on: np.ndarray, beyond: int) -> Searches:
    """In the gaps of tracks, and where a track was last or first seen."""
    candidates, source, target = around.candidates, active[:, SOURCE], active[:, FIRST]
    span = candidates.frame[target] - candidates.frame[source]
    gap, missed = expand(span - 1)
    source, target, late = source[gap], target[gap], (missed + 1) / span[gap]
    frame = candidates.frame[source] + missed + 1
    position = (
        around.seen_in(frame, source) * (1 - late[:, None]) + around.seen_in(frame, target) * late[:, None]
    )
    parts = [(np.where(late <= 0.5, source, target), frame, position)]

    goes_on, comes_from = (np.isin(on, ends) for ends in (active[:, SOURCE], arrivals(active)[1]))
    count = np.bincount(candidates.frame[on], minlength=candidates.shape[0])
    is_amid = (count.cumsum() > 0) & (count[::-1].cumsum()[::-1] > 0)
    for lag in [*range(-beyond, 0), *range(1, beyond + 1)]:
        end = on[(goes_on != comes_from) & (goes_on == (lag < 0))]
        end = end[(candidates.frame[end] + lag >= 0) & (candidates.frame[end] + lag < candidates.shape[0])]
        frame = candidates.frame[end] + lag
        # A search finds shapes in noise, so it keeps out of frames that are plainly empty.
        has_hope = (count[frame] > 0) | is_amid[frame] & (count[frame - lag] < _MANY)
        end, frame = end[has_hope], frame[has_hope]
        parts.append((end, frame, around.seen_in(frame, end)))
    template, frame, position = map(np.concatenate, zip(*parts, strict=True))
    may_have_left = around.inland[template, (frame > candidates.frame[template]).astype(int)] < _HALF_OUT
    return Searches(template, frame, position, candidates.owners(on) != NONE, may_have_left)


def _along(step: np.ndarray, cell: np.ndarray, one: np.ndarray, other: np.ndarray, frames: int) -> np.ndarray:
    """Rows of (a cell or one that follows it, `one`, `other`, how far on it lies)."""
    columns = np.broadcast_arrays(follow(step, cell, frames)[:frames], one, other, np.arange(frames)[:, None])
    return np.stack(columns, axis=2).reshape(-1, 4)


def doubts(around: Neighbourhood, problem: Problem, state: State, reach: Reach, asked: np.ndarray) -> Doubts:
    """Where two tracks face one cell, either that cell is two, or the two are one: ask for both.

    Cells in `asked` have been cut before.
    """
    candidates = around.candidates
    on, active = np.flatnonzero(state.cells), problem.transitions[state.transitions]
    adjacent = active[problem.frame[active[:, FIRST]] - problem.frame[active[:, SOURCE]] == 1]
    before, after = linked_neighbours(adjacent, len(problem.frame))
    cuts, joins = [], []
    for lag, onward, back, continued in [
        (1, after, before, adjacent[:, SOURCE]),
        (-1, before, after, arrivals(adjacent)[1]),
    ]:
        lost, host = _collisions(around, on, on[~np.isin(on, continued)], lag).T
        lost, host = lost[back[host] != NONE], host[back[host] != NONE]
        cuts.append(_along(onward, host, lost, back[host], reach.collision))
        # Only a track that is short enough to be absorbed whole: joining part of one just delays a division.
        tracks = np.stack([follow(back, cell, reach.collision) for cell in (lost, back[host])], axis=2)
        joins.append(tracks[:, tracks[-1, :, 0] == NONE].reshape(-1, 2))
    # Newborn sisters look like one cell for a while, and two cells that collided look like sisters.
    mother, one, other = active[active[:, SECOND] != NONE].T
    cuts.append(_along(before, mother, one, other, reach.division))

    cut = np.concatenate(cuts)
    is_mother = np.arange(len(cut)) >= len(cut) - len(cuts[-1])
    rows = np.flatnonzero((cut[:, 0] != NONE) & ~np.isin(cut[:, 0], asked))
    rows = rows[np.lexsort((cut[rows, 3], is_mother[rows]))]  # the nearest break knows best how to cut a cell
    rows = rows[np.unique(cut[rows, 0], return_index=True)[1]]
    cell, one, other, _ = cut[rows].T
    share = candidates.count[one] / (candidates.count[one] + candidates.count[other])
    direction = candidates.position[one] - candidates.position[other]

    join = np.concatenate(joins)
    join = join[(join != NONE).all(axis=1)]
    apart = np.linalg.norm(np.subtract(*candidates.position[join.T]), axis=1)
    join = join[apart < _TOUCHING * candidates.diameter[join].mean(axis=1)]
    wanted = Requests(Cuts(cell, direction, share), join, _searches(around, active, on, reach.end))
    return Doubts(wanted, cut[rows, :3], is_mother[rows])

"""The tracker's side of feedback: where frames disagree with their neighbours, and what to ask the detector.

Requests start only where a track breaks off. A division is no break, so daughters never cut their mother.
"""

import numpy as np

from jointtrack.core.groups import expand
from jointtrack.detect.candidates import Candidates
from jointtrack.detect.propose import Cuts, Requests, Searches
from jointtrack.joint.neighbours import FrameSearch
from jointtrack.joint.problem import FIRST, NONE, SOURCE, Problem, State, arrivals, linked_neighbours

_SWALLOWED = 0.15  # a track ran into a cell if that covers this share of its last shape
_TOUCHING = 1.5  # two cells may be one if their centres are within this many mean diameters


def _follow(step: np.ndarray, start: np.ndarray, length: int) -> np.ndarray:
    """Shape (length, starts): each start, and the cells that follow it along `step`, then NONE."""
    step, path = np.append(step, NONE), [start]
    for _ in range(length - 1):
        path.append(step[path[-1]])
    return np.stack(path)


def _collisions(candidates: Candidates, on: np.ndarray, loose: np.ndarray, lag: int) -> np.ndarray:
    """Rows of (loose end, the cell that lies where it should go on)."""
    search = FrameSearch(candidates.frame[on], candidates.position[on])
    near = search.nearest(candidates.frame[loose] + lag, candidates.position[loose], 3)
    shared = candidates.overlap(np.repeat(loose, 3), on[near.ravel()]).reshape(-1, 3) * (near != NONE)
    host = on[near[np.arange(len(loose)), shared.argmax(axis=1)]]
    return np.stack([loose, host], axis=1)[shared.max(axis=1) >= _SWALLOWED * candidates.count[loose]]


def _gaps(candidates: Candidates, active: np.ndarray, on: np.ndarray) -> Searches:
    """Look only between two parts of one track: beyond an end, false cells would grow round after round."""
    source, target = active[:, SOURCE], active[:, FIRST]
    span = candidates.frame[target] - candidates.frame[source]
    gap, missed = expand(span - 1)
    source, target, late = source[gap], target[gap], (missed + 1) / span[gap]
    position = candidates.position[source] * (1 - late[:, None]) + candidates.position[target] * late[:, None]
    taken = candidates.owners(on) != NONE
    return Searches(
        np.where(late <= 0.5, source, target), candidates.frame[source] + missed + 1, position, taken
    )


def requests(
    candidates: Candidates, problem: Problem, state: State, length: int, asked: np.ndarray
) -> Requests:
    """Where two tracks face one cell, either that cell is two, or the two are one: ask for both.

    Each request follows the tracks for up to `length` frames. Cells in `asked` have been cut before.
    """
    on, active = np.flatnonzero(state.cells), problem.transitions[state.transitions]
    adjacent = active[problem.frame[active[:, FIRST]] - problem.frame[active[:, SOURCE]] == 1]
    before, after = linked_neighbours(adjacent, len(problem.frame))
    cuts, joins = [], []
    for lag, onward, back, continued in [
        (1, after, before, adjacent[:, SOURCE]),
        (-1, before, after, arrivals(adjacent)[1]),
    ]:
        lost, host = _collisions(candidates, on, np.setdiff1d(on, continued), lag).T
        lost, host = lost[back[host] != NONE], host[back[host] != NONE]
        pair = np.broadcast_arrays(
            _follow(onward, host, length), lost, back[host], np.arange(length)[:, None]
        )
        cuts.append(np.stack(pair, axis=2).reshape(-1, 4))
        # Only a track that is short enough to be absorbed whole: joining part of one just delays a division.
        tracks = np.stack([_follow(back, cell, length) for cell in (lost, back[host])], axis=2)
        joins.append(tracks[:, tracks[-1, :, 0] == NONE].reshape(-1, 2))

    cut = np.concatenate(cuts)
    cut = cut[(cut[:, 0] != NONE) & ~np.isin(cut[:, 0], asked)]
    cut = cut[np.argsort(cut[:, 3], kind="stable")]  # the nearest break knows best how to cut a cell
    cell, lost, partner, _ = cut[np.unique(cut[:, 0], return_index=True)[1]].T
    share = candidates.count[lost] / (candidates.count[lost] + candidates.count[partner])
    direction = candidates.position[lost] - candidates.position[partner]

    join = np.concatenate(joins)
    join = join[(join != NONE).all(axis=1)]
    apart = np.linalg.norm(np.subtract(*candidates.position[join.T]), axis=1)
    join = join[apart < _TOUCHING * candidates.diameter[join].mean(axis=1)]
    return Requests(Cuts(cell, direction, share), join, _gaps(candidates, active, on))

"""The trajectories of least Bayes risk under Baddeley's loss (3.6–3.12), by Extend and Start.

The loss compares distance transforms at `elements`: the places, and the tracklets between places in
consecutive frames, that some sample uses. A gap has places too, on the straight line. The code works with
coverage, the truncation minus the distance transform, because that is zero almost everywhere.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from jointtrack.core.groups import expand
from jointtrack.particles.graph import NONE
from jointtrack.particles.points import Neighbours
from jointtrack.sampling.kernel import Kernel, Launcher, inlined, jitable

_NEAR = 4  # places that one place covers, at most
# The loss rewards a wrong link that lies near the right one, but a wrong link spoils two whole tracks.
_LEAST_FREQUENCY = 0.3

ELEMENT = np.dtype(
    [
        ("expected", np.float32),  # coverage, over the samples
        ("covered", np.float32),  # by what has been chosen
        ("source", np.int32),  # a tracklet's places; NONE for a place
        ("target", np.int32),
        ("stage", np.int32),  # 2 · frame for a tracklet into that frame, and one more for a place
        ("allowed", np.bool_),
        ("chosen", np.bool_),
        ("extended", np.bool_),
    ],
    align=True,
)


class Tables(NamedTuple):
    """`start`, `near` and `closeness` are the rows of `Elements.closeness`."""

    elements: Any
    used: Any
    start: Any
    near: Any
    closeness: Any


@dataclass(frozen=True)
class Elements:
    """First the places, of which the points come first, and then the tracklets.

    Attributes:
        frame: Of each place, counted without the frames that have none.
        source, target, link: Of each tracklet.
        used: Shape (elements, samples).
        closeness: How much each element covers each other one, in truncations: 1 − (3.6), or 2 − (3.9).
    """

    frame: np.ndarray
    source: np.ndarray
    target: np.ndarray
    link: np.ndarray
    used: np.ndarray
    closeness: sparse.csr_array

    @classmethod
    def of(
        cls,
        frame: np.ndarray,
        position: np.ndarray,
        ends: np.ndarray,
        samples: np.ndarray,
        launcher: Launcher,
    ) -> "Elements":
        """From points, whose positions are in truncations, and links, with `ends` of shape (2, links)."""
        lag = frame[ends[1]] - frame[ends[0]]
        link, along = expand(lag)
        inner, closing = along > 0, along == lag[link] - 1
        source = np.where(inner, len(frame) + inner.cumsum() - 1, ends[0][link])
        target = np.where(closing, ends[1][link], np.roll(source, -1))
        gap, share = link[inner], (along[inner] / lag[link[inner]])[:, None]
        position = np.vstack(
            [position, (1 - share) * position[ends[0][gap]] + share * position[ends[1][gap]]]
        )
        present = presence(len(frame), ends, samples)
        frame = np.unique(np.r_[frame, frame[ends[0][gap]] + along[inner]], return_inverse=True)[1]

        one, other = Neighbours(frame, position, launcher).pairs(0, _NEAR, 1.0)
        closeness = 1 - np.abs(position[one] - position[other]).sum(axis=1)
        kept = (closeness > 0) & (one != other)
        near = sparse.csr_array((closeness[kept], (one[kept], other[kept])), (len(frame), len(frame)))
        near = near.maximum(near.T) + sparse.eye_array(len(frame))
        at_source, at_target = (
            sparse.csr_array((np.ones(len(link)), end, np.arange(len(link) + 1)), (len(link), len(frame)))
            for end in (source, target)
        )
        tracklets = at_source @ near @ at_source.T + at_target @ near @ at_target.T
        used = np.vstack([present, samples[gap], samples[link]])
        return cls(frame, source, target, link, used, sparse.block_diag([near, tracklets], format="csr"))

    def loss(self, one: np.ndarray, other: np.ndarray) -> float:
        """(3.8) between two choices of elements, in squared truncations."""
        coverage = [self.closeness.multiply(chosen).max(axis=1).toarray() for chosen in (one, other)]
        return float(np.square(coverage[0] - coverage[1]).sum())


def presence(count: int, ends: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Shape (points, samples): whether a trajectory passes each point."""
    links = len(samples)
    touches = sparse.csc_array(
        (np.ones(2 * links, np.int8), ends.T.ravel(), 2 * np.arange(links + 1)), (count, links)
    )
    return touches @ samples.view(np.int8) > 0


@Kernel
def expect(index: int, t: Tables) -> None:
    total = 0.0
    for sample in range(t.used.shape[1]):
        coverage = 0.0
        for at in range(t.start[index], t.start[index + 1]):
            coverage = max(coverage, t.closeness[at] * t.used[t.near[at], sample])
        total += coverage
    t.elements[index].expected = total / t.used.shape[1]


@inlined
def _risk_decrease(t: Tables, index: int) -> float:
    decrease = 0.0
    for at in range(t.start[index], t.start[index + 1]):
        near = t.elements[t.near[at]]
        if t.closeness[at] > near.covered:
            decrease += (near.covered - near.expected) ** 2 - (t.closeness[at] - near.expected) ** 2
    return decrease


@jitable
def _gain(t: Tables, index: int) -> float:
    """Of starting a trajectory at a place, or of extending one by a tracklet. Zero if that cannot be done."""
    element = t.elements[index]
    if element.chosen or not element.allowed:
        return 0.0
    if element.source == NONE:
        return _risk_decrease(t, index)
    source = t.elements[element.source]
    if not source.chosen or source.extended or t.elements[element.target].chosen:
        return 0.0
    return _risk_decrease(t, index) + _risk_decrease(t, element.target)


@inlined
def _is_best_nearby(t: Tables, index: int) -> bool:
    gain = _gain(t, index)
    if gain <= 0:
        return False
    for at in range(t.start[index], t.start[index + 1]):
        if t.near[at] != index and _gain(t, t.near[at]) > gain:
            return False
    return True


@inlined
def _choose(t: Tables, index: int) -> None:
    t.elements[index].chosen = True
    for at in range(t.start[index], t.start[index + 1]):
        near = t.elements[t.near[at]]
        near.covered = max(near.covered, t.closeness[at])


@Kernel
def extend_and_start(group: int, t: Tables, order: Any, bounds: Any) -> None:
    """Frame by frame, and the largest decrease of the risk first among those that affect each other."""
    first = bounds[group]
    while first < bounds[group + 1]:
        stop = first
        while stop < bounds[group + 1] and t.elements[order[stop]].stage == t.elements[order[first]].stage:
            stop += 1
        changed = True
        while changed:
            changed = False
            for at in range(first, stop):
                if _is_best_nearby(t, order[at]):
                    element, changed = t.elements[order[at]], True
                    _choose(t, order[at])
                    if element.source != NONE:
                        _choose(t, element.target)
                        t.elements[element.source].extended = True
        first = stop


def decode(
    frame: np.ndarray, position: np.ndarray, ends: np.ndarray, samples: np.ndarray, launcher: Launcher
) -> np.ndarray:
    """The links to report. Arguments are as for `Elements.of`, and `samples` has shape (links, samples)."""
    sampled = np.flatnonzero(samples.any(axis=1))
    if not len(sampled):
        return sampled
    points, number = np.unique(ends[:, sampled], return_inverse=True)
    found = Elements.of(frame[points], position[points], number.reshape(2, -1), samples[sampled], launcher)
    places, closeness = len(found.frame), found.closeness
    elements = np.zeros(len(found.used), ELEMENT)
    elements["source"] = NONE
    elements["source"][places:], elements["target"][places:] = found.source, found.target
    elements["stage"] = stage = np.r_[2 * found.frame + 1, 2 * found.frame[found.target]]
    elements["allowed"][: len(points)] = True  # no trajectory starts in a gap
    elements["allowed"][places:] = (samples[sampled].mean(axis=1) > _LEAST_FREQUENCY)[found.link]

    joined = sparse.coo_array((np.ones(len(found.link)), (found.source, found.target)), (places, places))
    count, group = connected_components(joined + closeness[:places, :places], directed=False)
    group = np.r_[group, group[found.source]].astype(np.int64)
    order, bounds = np.argsort(group << 32 | stage, kind="stable"), np.r_[0, np.bincount(group).cumsum()]
    rows = (
        closeness.indptr.astype(np.int64),
        closeness.indices.astype(np.int32),
        closeness.data.astype(np.float32),
    )
    tables = Tables(*map(launcher.put, (elements, found.used.view(np.uint8), *rows)))
    launcher.run(expect, len(elements), tables)
    launcher.run(extend_and_start, count, tables, launcher.put(order), launcher.put(bounds))
    left_out = ~launcher.get(tables.elements)["chosen"][places:]
    return sampled[np.bincount(found.link, left_out) == 0]

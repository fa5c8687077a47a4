"""Features of a cell amid the frames around it.

A detector errs alike in frame after frame, so the sum of its opinions is too sure. These show a term how far
it wavers along the cell's likely path: a blob that is two cells in a few of those frames is two in all.
"""

import numpy as np

from jointtrack.core.lineage import follow
from jointtrack.joint.features import Variables, feature, foreground, size


def _sizes(v: Variables, side: int) -> np.ndarray:
    return v.of.log_size.take(v.paths[side][1:]) - size(v)


@feature
def size_before(v: Variables) -> np.ndarray:
    return _sizes(v, 0).mean(axis=0)


@feature
def size_after(v: Variables) -> np.ndarray:
    return _sizes(v, 1).mean(axis=0)


@feature
def least_size_before(v: Variables) -> np.ndarray:
    return _sizes(v, 0).min(axis=0)


@feature
def least_size_after(v: Variables) -> np.ndarray:
    return _sizes(v, 1).min(axis=0)


@feature
def most_size_around(v: Variables) -> np.ndarray:
    return np.minimum(_sizes(v, 0).max(axis=0), _sizes(v, 1).max(axis=0))


@feature
def foreground_around(v: Variables) -> np.ndarray:
    level = v.of.mean("foreground")
    return sum(level.take(path[1:]).mean(axis=0) for path in v.paths) / 2 - foreground(v)


@feature
def path_step(v: Variables) -> np.ndarray:
    """The longest step nearby, on the calmer side. Noise has no path of its own, and jumps to another's."""
    steps = [v.of.distance(path[:2], path[1:3]).max(axis=0) for path in v.paths]
    return np.log(0.05 + np.minimum(*steps))


@feature
def sisters_apart(v: Variables) -> np.ndarray:
    """Of a division: the share of the next frames in which the daughters' paths differ. Fragments rejoin."""
    one, other = (follow(v.of.likely[1], daughter, 5)[1:] for daughter in v.ids.T[1:])
    return (one != other).mean(axis=0)

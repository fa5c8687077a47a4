"""Kernels over unions of pieces, for what is not a sum over the pieces."""

import itertools
from typing import Any

import numpy as np

from jointtrack.sampling.kernel import Kernel, jitable

# A union: its frame, its range in a list of pieces, and a box that holds it.
REGION = np.dtype(
    [("frame", "i4"), ("start", "i4"), ("stop", "i4"), ("low", "i4", 3), ("high", "i4", 3)], align=True
)

# From a pixel to a neighbour. The length is in the distance map's levels.
STEP = np.dtype([("z", "i4"), ("y", "i4"), ("x", "i4"), ("length", "f4")], align=True)


@jitable
def _boxes_meet(one: Any, other: Any, shift: Any) -> bool:
    meet = True
    for axis in range(3):
        meet &= other.low[axis] - one.high[axis] < shift[axis] < other.high[axis] - one.low[axis]
    return meet


@jitable
def _shared(runs: Any, following: Any, here: int, there: int, frames: int, shape: Any, shift: Any) -> int:
    rows_apart, along = (frames * shape[0] + shift[0]) * shape[1] + shift[1], shift[2]
    count = 0
    while here >= 0 and there >= 0:
        one, other = runs[here], runs[there]
        ahead = one.row + rows_apart - other.row
        if ahead == 0:
            if 0 <= one.row % shape[1] + shift[1] < shape[1]:  # or it has wrapped into another slice
                count += max(min(one.stop + along, other.stop) - max(one.start + along, other.start), 0)
            ahead = one.stop + along - other.stop
        if ahead < 0:
            here = following[here]
        else:
            there = following[there]
    return count


@Kernel
def overlap(
    index: int,
    pairs: Any,
    regions: Any,
    members: Any,
    pieces: Any,
    runs: Any,
    following: Any,
    depth: int,
    rows: int,
    offsets: Any,
    counts: Any,
) -> None:
    """Count the pixels that two unions would share if they lay in one frame, each moved by its offset."""
    one, other = regions[pairs[index, 0]], regions[pairs[index, 1]]
    own, theirs = offsets[one.frame], offsets[other.frame]
    shift = own[0] - theirs[0], own[1] - theirs[1], own[2] - theirs[2]
    if not _boxes_meet(one, other, shift):
        return
    frames, shape = other.frame - one.frame, (depth, rows)
    for a in range(one.start, one.stop):
        for b in range(other.start, other.stop):
            here, there = pieces[members[a]], pieces[members[b]]
            if _boxes_meet(here, there, shift):
                counts[index] += _shared(runs, following, here.first, there.first, frames, shape, shift)


@Kernel
def misfit(
    index: int,
    regions: Any,
    members: Any,
    pieces: Any,
    runs: Any,
    following: Any,
    distance: Any,
    steps: Any,
    offsets: Any,
    scratch: Any,
    results: Any,
) -> None:
    """(5.13): Σ (predicted − actual boundary distance)². The frame's edge is no boundary.

    The actual distance is a chamfer distance, which two passes over the union's box find.
    """
    region, (_, depth, rows, columns) = regions[index], distance.shape
    low, high = region.low, region.high
    height, width = high[1] - low[1] + 2, high[2] - low[2] + 2
    margin = 1 if depth > 1 else 0
    corner = offsets[index] + ((margin - low[0]) * height + 1 - low[1]) * width + 1 - low[2]
    for z in range(low[0] - margin, high[0] + margin):
        for y in range(low[1] - 1, high[1] + 1):
            line = corner + (z * height + y) * width
            if z < 0 or z == depth or y < 0 or y == rows:
                for x in range(low[2] - 1, high[2] + 1):
                    scratch[line + x] = 255
            scratch[line + low[2] - 1] += 255 * (low[2] == 0)
            scratch[line + high[2]] += 255 * (high[2] == columns)
    for member in range(region.start, region.stop):
        at = pieces[members[member]].first
        while at >= 0:
            line = corner + (runs[at].row // rows % depth * height + runs[at].row % rows) * width
            for x in range(runs[at].start, runs[at].stop):
                scratch[line + x] = 255
            at = following[at]

    total = 0.0
    for sign in (1, -1):
        for k in range(high[0] - low[0]):
            z = low[0] + k if sign > 0 else high[0] - 1 - k
            for j in range(height - 2):
                y = low[1] + j if sign > 0 else high[1] - 1 - j
                line = corner + (z * height + y) * width
                for i in range(width - 2):
                    x = low[2] + i if sign > 0 else high[2] - 1 - i
                    nearest = scratch[line + x]
                    if nearest == 0:
                        continue
                    for n in range(len(steps)):
                        step = steps[n]
                        beside = line + x + sign * ((step.z * height + step.y) * width + step.x)
                        nearest = min(nearest, scratch[np.uint64(beside)] + step.length)
                    scratch[line + x] = nearest
                    if sign < 0:
                        total += (distance[region.frame, z, y, x] - nearest) ** 2
    results[index] = total


def earlier_neighbours(spacing: np.ndarray, depth: int) -> np.ndarray:
    """`STEP` records to the neighbours that come before a pixel in raster order. Spacing is in levels."""
    steps = np.array(list(itertools.product([-1, 0, 1], repeat=3)))[:13]
    steps = steps[(steps[:, 0] == 0) | (depth > 1)]
    return np.rec.fromarrays([*steps.T, np.linalg.norm(steps * spacing, axis=1)], dtype=STEP).view(np.ndarray)

"""Kernels over pixels. Movies are indexed (frame, z, y, x); a 2D movie has one slice."""

import math
from typing import Any

import numpy as np

from jointtrack.sampling.kernel import Kernel, jitable

# A union of pieces: its frame, its range in a list of pieces, and a box that holds it.
REGION = np.dtype(
    [("frame", "i4"), ("start", "i4"), ("stop", "i4"), ("low", "i4", 3), ("high", "i4", 3)], align=True
)

# Sums over a region's pixels, in the maps' levels, and in pixels from the corner of its box.
SUMS = np.dtype(
    [
        ("count", "f8"),
        ("position", "f8", 3),
        ("products", "f8", 9),
        ("foreground", "f8"),
        ("brightness", "f8"),
        ("brightness_squared", "f8"),
        ("discrepancy", "f8"),
        ("rim", "f8"),  # pixels next to anything else
        ("contact", "f8"),  # pixels next to another region's piece
        ("contact_distance", "f8"),
        ("seam", "f8"),  # pixels next to another piece of this region
        ("seam_distance", "f8"),
        ("peak", "f8"),  # the largest distance
        ("core", "i8"),  # the piece that has it
    ],
    align=True,
)

# From a pixel to another; tables of these are sorted by length, which is in the distance map's levels.
OFFSET = np.dtype([("z", "i4"), ("y", "i4"), ("x", "i4"), ("length", "f4")], align=True)


@jitable
def height(foreground: Any, distance: Any) -> Any:
    """What blobs are partitioned on. The foreground gives a slope where the distance is flat."""
    return 1.0 * distance + 0.125 * foreground


@Kernel
def step_uphill(row: int, foreground: Any, distance: Any, threshold: float, uphill: Any) -> None:
    """Point each foreground pixel of a row at its steepest higher neighbour, or itself, counting from 1."""
    _, depth, rows, columns = uphill.shape
    t, z, y = row // (depth * rows), row // rows % depth, row % rows
    for x in range(columns):
        if foreground[t, z, y, x] < threshold:
            continue
        level, steepest = height(foreground[t, z, y, x], distance[t, z, y, x]), 0.0
        uphill[t, z, y, x] = (z * rows + y) * columns + x + 1
        for k in range(max(z - 1, 0), min(z + 2, depth)):
            for j in range(max(y - 1, 0), min(y + 2, rows)):
                for i in range(max(x - 1, 0), min(x + 2, columns)):
                    rise = height(foreground[t, k, j, i], distance[t, k, j, i]) - level
                    if rise > 0 and foreground[t, k, j, i] >= threshold:
                        slope = rise * rise / (abs(k - z) + abs(j - y) + abs(i - x))
                        if slope > steepest:
                            steepest, uphill[t, z, y, x] = slope, (k * rows + j) * columns + i + 1


@Kernel
def climb(row: int, uphill: Any, rows: int) -> None:
    """Replace each step uphill by the peak that it leads to. Other threads only ever shorten the way."""
    frame, columns = uphill[row // rows], uphill.shape[1] // rows
    for pixel in range(row % rows * columns, (row % rows + 1) * columns):
        while frame[pixel] > 0 and frame[frame[pixel] - 1] != frame[pixel]:
            frame[pixel] = frame[frame[pixel] - 1]


@jitable
def _holds(region: Any, members: Any, piece: int) -> bool:
    found = False
    for at in range(region.start, region.stop):
        found |= members[at] == piece
    return found


@jitable
def _piece_at(labels: Any, t: int, z: int, y: int, x: int, offset: Any) -> int:
    """The piece at an offset from a pixel. The frame's edge is no boundary, so coordinates are clamped."""
    _, depth, rows, columns = labels.shape
    k, j, i = min(z + offset.z, depth - 1), min(y + offset.y, rows - 1), min(x + offset.x, columns - 1)
    return labels[t, max(k, 0), max(j, 0), max(i, 0)]


@Kernel
def measure(
    index: int,
    regions: Any,
    members: Any,
    labels: Any,
    foreground: Any,
    distance: Any,
    brightness: Any,
    neighbours: Any,
    offsets: Any,
    results: Any,
) -> None:
    """Add up one region's `SUMS`. The discrepancy is (5.13): Σ (predicted − actual boundary distance)²."""
    region, sums = regions[index], results[index]
    t, low = region.frame, region.low
    sums.peak = -1
    for z in range(low[0], region.high[0]):
        for y in range(low[1], region.high[1]):
            reach = 0
            for x in range(low[2], region.high[2]):
                piece = labels[t, z, y, x]
                if not _holds(region, members, piece):
                    reach = 0
                    continue
                predicted = float(distance[t, z, y, x])
                place = (z - low[0], y - low[1], x - low[2])
                sums.count += 1
                for a in range(3):
                    sums.position[a] += place[a]
                    for b in range(3):
                        sums.products[3 * a + b] += place[a] * place[b]
                sums.foreground += foreground[t, z, y, x]
                sums.brightness += brightness[t, z, y, x]
                sums.brightness_squared += float(brightness[t, z, y, x]) ** 2
                if predicted > sums.peak:
                    sums.peak, sums.core = predicted, piece

                rim = contact = seam = False
                for n in range(len(neighbours)):
                    other = _piece_at(labels, t, z, y, x, neighbours[n])
                    if other != piece:
                        inside = _holds(region, members, other)
                        rim, contact, seam = (
                            rim or not inside,
                            contact or (other > 0 and not inside),
                            seam or inside,
                        )
                sums.rim += 1.0 if rim else 0.0
                if contact:
                    sums.contact += 1
                    sums.contact_distance += predicted
                if seam:
                    sums.seam += 1
                    sums.seam_distance += predicted

                # The boundary is at most a step nearer than it was for the last pixel: resume from there.
                if reach > 0:
                    nearest = offsets[min(reach, len(offsets) - 1)].length - neighbours[0].length - 1e-3
                    while reach > 0 and offsets[reach - 1].length >= nearest:
                        reach -= 1
                while reach < len(offsets) and _holds(
                    region, members, _piece_at(labels, t, z, y, x, offsets[reach])
                ):
                    reach += 1
                sums.discrepancy += (
                    predicted - (offsets[reach].length if reach < len(offsets) else 255.0)
                ) ** 2


@Kernel
def overlap(index: int, pairs: Any, regions: Any, members: Any, labels: Any, counts: Any) -> None:
    """Count the pixels that two regions would share if they lay in one frame."""
    one, other = regions[pairs[index, 0]], regions[pairs[index, 1]]
    count = 0
    for z in range(max(one.low[0], other.low[0]), min(one.high[0], other.high[0])):
        for y in range(max(one.low[1], other.low[1]), min(one.high[1], other.high[1])):
            for x in range(max(one.low[2], other.low[2]), min(one.high[2], other.high[2])):
                if _holds(one, members, labels[one.frame, z, y, x]):
                    count += 1 if _holds(other, members, labels[other.frame, z, y, x]) else 0
    counts[index] = count


def offset_table(steps: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Rows of (z, y, x) steps as `OFFSET` records, in the order given."""
    return np.rec.fromarrays([*steps.T, np.linalg.norm(steps * spacing, axis=1)], dtype=OFFSET)


def offsets_within(spacing: np.ndarray, ndim: int) -> tuple[np.ndarray, np.ndarray]:
    """The nearest neighbours, x first, and all offsets up to the truncation. Spacing is in levels."""
    axes = np.eye(3, dtype=int)[::-1][:ndim]
    radius = [math.floor(255 / step) if axis >= 3 - ndim else 0 for axis, step in enumerate(spacing)]
    steps = np.indices([2 * r + 1 for r in radius]).reshape(3, -1).T - radius
    ball = np.sort(offset_table(steps, spacing), order="length")[1:]
    return offset_table(np.concatenate([axes, -axes]), spacing), ball[ball["length"] < 255]

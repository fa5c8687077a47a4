"""Blob partitioning (section 5.4.2): from maps to pieces, their plausible unions, and a first choice."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from jointtrack.core.geometry import ball_diameter
from jointtrack.core.groups import rank_within
from jointtrack.detect import pixels
from jointtrack.detect.candidates import Candidates, Origin, as_volumes, incidence
from jointtrack.detect.maps import Maps, level_of
from jointtrack.sampling.kernel import Launcher

# Regions join when the pass between them is higher than such a share of their peak. The first makes pieces.
_PASS_LEVELS = (0.95, 0.87, 0.78, 0.68, 0.55, 0.42, 0.3)
_SMALLEST_PIECE = 0.22  # in typical diameters
_LARGEST_UNION = 3.0
_MOST_PIECES = 12


@dataclass(frozen=True)
class Relief:
    """Regions of the height map: their peaks and pixel counts, and the passes between pairs of them."""

    peak: np.ndarray
    count: np.ndarray
    pairs: np.ndarray
    saddle: np.ndarray

    def grouped(self, group: np.ndarray) -> "Relief":
        peak = np.zeros(group.max() + 1)
        np.maximum.at(peak, group, self.peak)
        pairs = np.sort(group[self.pairs], axis=1).astype(np.int64)
        apart = pairs[:, 0] != pairs[:, 1]
        pairs, saddle = pairs[apart], self.saddle[apart]
        order = np.argsort(-saddle, kind="stable")
        highest = order[np.unique(pairs[order, 0] << 32 | pairs[order, 1], return_index=True)[1]]
        return Relief(peak, np.bincount(group, self.count), pairs[highest], saddle[highest])

    def flooded(self, level: float, smallest: float = 0) -> tuple[np.ndarray, "Relief"]:
        """Let shallow or small regions spill over their highest pass: each one's group, and the groups."""
        group, relief = np.arange(len(self.peak)), self
        while True:
            source, target = np.concatenate([relief.pairs, relief.pairs[:, ::-1]]).T
            saddle = np.tile(relief.saddle, 2)
            weak = (saddle >= level * relief.peak[source]) | (relief.count[source] < smallest)
            source, target, saddle = source[weak], target[weak], saddle[weak]
            if not len(source):
                return group, relief
            spills = rank_within(source, -saddle) == 0
            graph = incidence(source[spills], target[spills], (len(relief.peak),) * 2)
            joined = connected_components(graph, directed=False)[1]
            group, relief = joined[group], relief.grouped(joined)


def _basins(maps: Maps, threshold: float, launcher: Launcher) -> tuple[np.ndarray, Relief]:
    """The basin of each foreground pixel, numbered from 1 through the movie, and their relief."""
    foreground, distance = as_volumes(maps.foreground), as_volumes(maps.distance)
    peaks = launcher.put(np.zeros(foreground.shape, np.int32))
    arguments = (launcher.put(foreground), launcher.put(distance), level_of(threshold), peaks)
    rows = foreground[0, ..., 0].size
    launcher.run(pixels.step_uphill, len(foreground) * rows, *arguments)
    launcher.run(pixels.climb, len(foreground) * rows, peaks.reshape(len(foreground), -1), rows)
    labels = launcher.get(peaks)

    parts: list[tuple[np.ndarray, ...]] = [(np.zeros(1), np.zeros(1), np.zeros((0, 2), int), np.zeros(0))]
    numbered, shape = 1, labels.shape[1:]
    for frame, *levels in zip(*(m.reshape(len(m), -1) for m in (labels, foreground, distance)), strict=True):
        inside = np.flatnonzero(frame)
        tops = inside[frame[inside] == inside + 1]
        basin = np.searchsorted(tops, frame[inside] - 1)
        frame[inside] = basin + numbered
        numbered += len(tops)
        ahead = [
            inside + (along < side - 1) * int(np.prod(shape[axis + 1 :]))
            for axis, (along, side) in enumerate(zip(np.unravel_index(inside, shape), shape, strict=True))
        ]
        here, there = np.tile(inside, 3), np.concatenate(ahead)
        contacts = np.stack([here, there], axis=1)[(frame[here] != frame[there]) & (frame[there] > 0)]
        peak, sides = (pixels.height(levels[0][at], levels[1][at]) for at in (tops, contacts))
        parts.append((peak, np.bincount(basin), frame[contacts], sides.min(axis=1)))
    relief = Relief(*map(np.concatenate, zip(*parts, strict=True)))
    # Heights count from the blob's edge.
    floor = pixels.height(level_of(threshold), 0)
    return labels, Relief(relief.peak - floor, relief.count, relief.pairs, relief.saddle - floor)


def partition(maps: Maps, threshold: float, cell_diameter: float, launcher: Launcher) -> Candidates:
    """Candidates at several levels of flooding. The first choice is their partition that minimises (5.13)."""
    pixel = ball_diameter(np.prod(maps.spacing), len(maps.spacing))
    smallest, largest = (np.array([_SMALLEST_PIECE, _LARGEST_UNION]) * cell_diameter / pixel) ** len(
        maps.spacing
    )
    labels, relief = _basins(maps, threshold, launcher)
    group, relief = relief.flooded(_PASS_LEVELS[0], smallest)
    kept = relief.count >= smallest  # what is still small touches nothing, and joins the background
    piece = (np.cumsum(kept) * kept).astype(np.int32)
    relief, piece = relief.grouped(piece), piece[group]
    for frame in labels:
        np.take(piece, frame, out=frame)

    candidates = Candidates(maps, labels, cell_diameter, launcher)
    pieces = np.arange(1, len(relief.peak))
    group, flooded = np.arange(len(relief.peak)), relief
    best = np.zeros(len(relief.peak), np.int64)  # the candidate that holds each piece in the best partition
    share = np.full(len(relief.peak), np.inf)  # its discrepancy, spread over its pieces
    for level in _PASS_LEVELS:
        joined, flooded = flooded.flooded(level)
        group = joined[group]
        size = np.bincount(group)
        plausible = (size == 1) | ((size <= _MOST_PIECES) & (flooded.count <= largest))
        held = pieces[plausible[group[pieces]]]
        rows = np.unique(group[held], return_inverse=True)[1]
        unions = incidence(rows, held, (rows.max(initial=-1) + 1, len(group)))
        union = candidates.add(unions, Origin.ALTERNATIVE)[rows]
        discrepancy = candidates.sums["discrepancy"][union]
        better = discrepancy < np.bincount(rows, share[held])[rows]
        best[held[better]], share[held[better]] = union[better], (discrepancy / size[group[held]])[better]
    candidates.origin[best[pieces]] = Origin.FIRST_CHOICE

    # A piece between two cells may belong to either, though flooding gives it to one.
    soft = relief.pairs[relief.saddle >= _PASS_LEVELS[-1] * relief.peak[relief.pairs].min(axis=1)]
    rows = np.repeat(np.arange(len(soft)), 2)
    candidates.add(incidence(rows, soft.ravel(), (len(soft), len(group))), Origin.ALTERNATIVE)
    return candidates

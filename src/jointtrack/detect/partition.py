"""Blob partitioning (section 5.4.2): from maps to pieces, their plausible unions, and a first choice."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from jointtrack.core.geometry import ball_diameter
from jointtrack.core.groups import rank_within
from jointtrack.detect.basins import basins
from jointtrack.detect.candidates import Candidates, Origin, incidence
from jointtrack.detect.maps import Maps, level_of
from jointtrack.detect.pieces import COUNT, Pieces, height
from jointtrack.detect.runs import Runs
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
        one, other = group[self.pairs.T].astype(np.int64)
        keys = (np.minimum(one, other) << 32 | np.maximum(one, other))[one != other]
        keys, pair = np.unique(keys, return_inverse=True)
        saddle = np.zeros(len(keys), self.saddle.dtype)
        np.maximum.at(saddle, pair, self.saddle[one != other])
        return Relief(peak, np.bincount(group, self.count), np.stack(np.divmod(keys, 2**32), axis=1), saddle)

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


def _relief(maps: Maps, threshold: float, launcher: Launcher) -> tuple[Runs, Relief]:
    """The basins and their relief. Heights count from the blob's edge."""
    foreground, distance = maps.predicted
    runs, tops = basins(foreground, distance, level_of(threshold), launcher)
    pieces, floor = Pieces(runs, launcher), height(level_of(threshold), 0)
    peak = height(*(image.reshape(len(image), -1)[pieces.frame[1:], tops] for image in maps.predicted))
    contacts = pieces.contacts(foreground, distance)
    pairs = np.stack([contacts["one"], contacts["other"]], axis=1)
    relief = Relief(np.append(0, peak - floor), pieces.moments[:, COUNT], pairs, contacts["saddle"] - floor)
    return runs, relief.grouped(np.arange(len(pieces)))


def partition(maps: Maps, threshold: float, cell_diameter: float, launcher: Launcher) -> Candidates:
    """Candidates at several levels of flooding. The first choice is their partition that minimises (5.13)."""
    ndim = len(maps.spacing)
    pixel = ball_diameter(np.prod(maps.spacing), ndim)
    smallest, largest = (np.array([_SMALLEST_PIECE, _LARGEST_UNION]) * cell_diameter / pixel) ** ndim
    runs, relief = _relief(maps, threshold, launcher)
    group, relief = relief.flooded(_PASS_LEVELS[0], smallest)
    kept = relief.count >= smallest  # what is still small touches nothing, and joins the background
    piece = (np.cumsum(kept) * kept).astype(np.int32)
    relief, count = relief.grouped(piece), kept.sum() + 1
    candidates = Candidates(maps, Pieces(runs.relabelled(piece[group]), launcher), cell_diameter)

    # A level holds its new groups only: the rest were on offer at a level before.
    group, flooded, size = np.arange(count), relief, np.ones(count, int)
    levels = [incidence(group[:-1], group[1:], (count - 1, count))]
    for level in _PASS_LEVELS[1:]:
        joined, flooded = flooded.flooded(level)
        group, size = joined[group], np.bincount(joined, size)
        plausible = (np.bincount(joined) > 1) & (size <= _MOST_PIECES) & (flooded.count <= largest)
        levels.append(incidence(group, np.arange(count), (len(size), count))[plausible])
    # A piece between two cells may belong to either, though flooding gives it to one.
    soft = relief.pairs[relief.saddle >= _PASS_LEVELS[-1] * relief.peak[relief.pairs].min(axis=1)]
    pairs = incidence(np.repeat(np.arange(len(soft)), 2), soft.ravel(), (len(soft), count))
    ids = candidates.add(sparse.vstack([*levels, pairs], format="csr"), Origin.ALTERNATIVE)

    best = np.zeros(count, np.int64)  # the candidate that holds each piece in the best partition
    share = np.full(count, np.inf)  # its discrepancy, spread over its pieces
    for unions, union in zip(levels, np.split(ids, np.cumsum([u.shape[0] for u in levels])), strict=False):
        discrepancy = candidates.sums["discrepancy"][union]
        row, held = unions.nonzero()
        better = (discrepancy < unions @ share)[row]
        row, held = row[better], held[better]
        best[held], share[held] = union[row], (discrepancy / np.diff(unions.indptr))[row]
    candidates.origin[best[1:]] = Origin.FIRST_CHOICE
    return candidates

"""From a flow through detections to single cells, each with its pixels and its predecessor."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from jointtrack.conservation.mergers import cut
from jointtrack.conservation.problem import Flow, Problem
from jointtrack.core.groups import expand
from jointtrack.detect.pieces import COUNT, Pieces
from jointtrack.detect.runs import Runs

_BATCH = 2**18  # pixels of mergers that are cut at once
_SIZE_WEIGHT = 0.1  # of the squared log ratio of sizes, against the squared step in cell diameters


def single_cells(objects: Pieces, count: np.ndarray, spacing: tuple[float, ...]) -> Runs:
    """The cells, which count from 1 in the order of their detections. Piece i + 1 is detection i."""
    runs, ndim, first = objects.runs, len(spacing), np.cumsum(count) - count + 1
    label, size = runs.table["label"] - 1, objects.moments[1:, COUNT]
    pixels, cells = [], []
    for k in np.unique(count[count > 1]).tolist():
        which = np.flatnonzero(count[label] == k)
        which = which[np.argsort(label[which], kind="stable")]
        batch = np.cumsum(size * (count == k))[label[which]] // _BATCH
        for part in np.split(which, np.flatnonzero(np.diff(batch)) + 1):
            run, pixel = runs.pixels(part)
            detection = label[part][run]
            place = np.stack(np.unravel_index(pixel, runs.shape)[-ndim:], axis=1)
            points = (place - objects.centroid[detection + 1, -ndim:]) * spacing
            merger = np.cumsum(np.diff(detection, prepend=detection[0]) > 0)
            pixels.append(pixel)
            cells.append(first[detection] + cut(merger, points, k, spacing))
    whole = runs.relabelled(np.append(0, first * (count > 0)))
    return whole.overwritten(np.concatenate(pixels), np.concatenate(cells)) if pixels else whole


def _pairs(
    ones: np.ndarray, others: np.ndarray, one: np.ndarray, other: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Every member of each group `one` with every member of its group `other`, given all groups' sizes."""
    pair, place = expand(ones[one] * others[other])
    row, column = np.divmod(place, others[other][pair])
    return (np.cumsum(ones) - ones)[one][pair] + row, (np.cumsum(others) - others)[other][pair] + column


def predecessors(problem: Problem, flow: Flow, position: np.ndarray, size: np.ndarray) -> np.ndarray:
    """For each cell, the one that it comes from, or -1. Positions are in cell diameters.

    The flow says how many cells pass between two detections, and one assignment over the movie says which.
    Its rows are the cells that leave, a mother twice, and then those that appear. Its columns are the cells
    that arrive, and then those that vanish.
    """
    n, every, is_used = len(problem), np.arange(len(problem)), flow.moved > 0
    appearing, vanishing = problem.ends(flow)
    rows, columns = np.append(flow.count + flow.divides, appearing), np.append(flow.count, vanishing)
    detection, place = expand(rows[:n])
    cell = (np.cumsum(flow.count) - flow.count)[detection] + place * (1 - flow.divides[detection])
    if not len(cell):
        return cell
    row, column = _pairs(rows, columns, problem.source[is_used], problem.target[is_used])
    cost = ((position[cell[row]] - position[column]) ** 2).sum(1)
    cost += _SIZE_WEIGHT * np.log(size[cell[row]] / size[column]) ** 2
    free = _pairs(rows, columns, np.append(every + n, every), np.append(every, every + n))
    places = np.append(row, free[0]).astype(np.int32), np.append(column, free[1]).astype(np.int32)
    # Whole numbers, since the matching can cycle on rounding errors; and above 0, which would be no edge.
    costs = 1 + np.rint(1e4 * np.append(cost, np.zeros(len(free[0]))))
    row, column = min_weight_full_bipartite_matching(sparse.csr_array((costs, places), (rows.sum(),) * 2))
    is_link, predecessor = (row < len(cell)) & (column < len(size)), np.full(len(size), -1)
    predecessor[column[is_link]] = cell[row[is_link]]
    return predecessor

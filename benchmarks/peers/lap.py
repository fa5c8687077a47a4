"""laptrack: assignment between frames, then one assignment for all gaps and divisions.

Its overlap costs are left out: they call Python for every pair of cells, which is far slower.
"""

from time import perf_counter
from typing import Any

import numpy as np
from laptrack import LapTrack

from jointtrack.core.lineage import Lineage

from .shared import Given, Linked, with_ctc_labels, with_defaults

GRID: dict[str, list] = {
    "reach": [1.0, 0.7, 1.5, 2.0],  # The longest link, in diameters.
    "split_reach": [1.0, 1.5, 0.7, 2.0],  # From a mother to her second daughter, in diameters.
    "gap": [1, 0, 3],  # The most frames in a row in which a cell may be missed.
    "size_weight": [1.0, 0.0, 2.0],  # A change of diameter counts as a move this many times as long.
    "percentile": [90, 100],  # Of the costs of gaps and divisions; it sets the cost of making none.
}


def link(given: Given, **settings: Any) -> Linked:
    """Link the masks by their centroids and sizes.

    `seconds` runs from the label images to laptrack's graph. It includes measuring the cells, which laptrack
    leaves to its user, and leaves out turning the graph into tracks and masks.
    """
    chosen = with_defaults(GRID, settings)
    cutoff = (chosen.reach * given.diameter) ** 2
    tracker = LapTrack(
        cutoff=cutoff,
        gap_closing_cutoff=cutoff if chosen.gap else False,
        gap_closing_max_frame_count=chosen.gap + 1,
        splitting_cutoff=(chosen.split_reach * given.diameter) ** 2,
        alternative_cost_percentile=chosen.percentile,
    )

    start = perf_counter()
    labels, points = zip(*(_measure(mask, chosen.size_weight) for mask in given.masks), strict=True)
    graph = tracker.predict(points)
    seconds = perf_counter() - start

    counts = [len(part) for part in labels]
    first_node = np.cumsum([0, *counts])
    predecessor = np.full(first_node[-1], -1)
    for (earlier, tail), (later, head) in graph.edges:
        predecessor[first_node[later] + head] = first_node[earlier] + tail
    lineage = Lineage(np.repeat(np.arange(len(counts)), counts), np.concatenate(labels), predecessor)
    return with_ctc_labels(given.masks, lineage, seconds)


def _measure(mask: np.ndarray, size_weight: float) -> tuple[np.ndarray, np.ndarray]:
    """The labels, and for each a row of its centroid and weighted size. Faster than `regionprops`."""
    inside = np.flatnonzero(mask > 0)
    owner = mask.ravel()[inside]
    area = np.bincount(owner)
    labels = np.flatnonzero(area)
    area = area[labels]
    centroid = [np.bincount(owner, along)[labels] / area for along in np.unravel_index(inside, mask.shape)]
    return labels, np.column_stack([*centroid, size_weight * area ** (1 / mask.ndim)])

"""The challenge's measures for a graph whose nodes are points, or objects under labels of its own."""

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from jointtrack.analysis.scores import Match, check_length, score, score_matches
from jointtrack.core.geometry import ball_diameter, regions
from jointtrack.core.lineage import Lineage
from jointtrack.core.truth import Truth


def score_points(
    lineage: Lineage, position: np.ndarray, truth: Truth, radius: float | None
) -> dict[str, float]:
    """Pair points and true markers one to one, within `radius` pixels of the marker's centroid.

    By default that is half the median distance from a marker to its nearest neighbour.
    """
    markers = [regions(truth.markers[t]) for t in range(len(truth.markers))]
    if radius is None:
        apart = [KDTree(at).query(at, [2])[0].ravel() for _, _, at in markers if len(at) > 1]
        radius = float(np.median(np.concatenate(apart))) / 2 if apart else max(truth.markers[0].shape) / 2
    lineage, matches = replace(lineage, label=lineage.ctc_labels()), []
    for t, (labels, _, centroids) in enumerate(markers):
        here = np.flatnonzero(lineage.frame == t)
        true, found = _pairs(centroids, position[here], radius)
        matches.append(Match(labels, labels[true], lineage.label[here[found]], np.zeros(len(true))))
    return {**score_matches(lineage, truth.lineage, matches), "radius": radius}


def score_objects(
    lineage: Lineage, position: np.ndarray, masks: np.ndarray, truth: Truth
) -> dict[str, float]:
    """Score the objects that the nodes stand for: those with their labels, or without labels the nearest.

    An object with no node is left out, and so is a node with no object: its track has a gap there.
    """
    check_length(masks, truth)
    label = lineage.label.copy()
    for t, mask in enumerate(masks):
        here, (present, sizes, centroids) = np.flatnonzero(lineage.frame == t), regions(mask)
        if not lineage.label.any():
            objects, nodes = _pairs(
                centroids, position[here], ball_diameter(sizes, mask.ndim)[:, None] / 2 + 1
            )
            label[here[nodes]] = present[objects]
        label[here] *= np.isin(label[here], present) & ~_repeated(label[here])
    predecessor = lineage.predecessor
    while (lost := (predecessor >= 0) & (label[predecessor] == 0)).any():
        predecessor = np.where(lost, lineage.predecessor[predecessor], predecessor)
    lineage = Lineage(lineage.frame, label, predecessor).select(label > 0)
    tracks, relabelled = lineage.ctc_labels(), np.zeros(masks.shape, np.uint32)
    for t, mask in enumerate(masks):
        here = np.flatnonzero(lineage.frame == t)
        here, inside = here[np.argsort(lineage.label[here])], np.isin(mask, lineage.label[here])
        relabelled[t][inside] = tracks[here][np.searchsorted(lineage.label[here], mask[inside])]
    return score(relabelled, replace(lineage, label=tracks), truth)


def _repeated(values: np.ndarray) -> np.ndarray:
    return ~np.isin(np.arange(len(values)), np.unique(values, return_index=True)[1])


def _pairs(first: np.ndarray, second: np.ndarray, reach: float | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairing of least total distance, where a distance counts up to `reach` and pairs lie within it."""
    saving = (reach - cdist(first, second)).clip(min=0)
    rows, columns = linear_sum_assignment(saving, maximize=True)
    near = saving[rows, columns] > 0
    return rows[near], columns[near]

"""Divisions that the later frames disprove: a cell that was cut in two for a moment, or that fell apart.

A tracker judges a division by three cells. These rules see what becomes of the daughters.
"""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from jointtrack.core.groups import rank_within
from jointtrack.core.lineage import Lineage

_SPLIT, _DYING, _FADING = 2, 5, 10  # frames that the pieces last
_WHOLE = 0.75  # of a cell's size
_AT_EDGE = 0.5  # cell diameters, within which a track may end by leaving


def without_fragments(
    lineage: Lineage,
    position: np.ndarray,
    size: np.ndarray,
    to_edge: np.ndarray,
    frames: int,
    is_held: np.ndarray | bool = False,
) -> Lineage:
    """The same nodes. Of two false daughters, one carries on the track and the other begins a new one.

    Args:
        position, size, to_edge: Of each node. Lengths are in cell diameters.
        is_held: Whether it must keep its predecessor.
    """
    is_held = np.broadcast_to(is_held, len(lineage))
    is_inside = (to_edge > _AT_EDGE) & (lineage.frame < frames - 1)
    # Fragments that break up again are judged against the cell, once they are in its track.
    while len(false := _false_daughters(lineage, position, size, is_inside, is_held)):
        predecessor = lineage.predecessor.copy()
        predecessor[false] = -1
        lineage = replace(lineage, predecessor=predecessor)
    return lineage


def _false_daughters(
    lineage: Lineage, position: np.ndarray, size: np.ndarray, is_inside: np.ndarray, is_held: np.ndarray
) -> np.ndarray:
    daughters, frame, before = np.flatnonzero(lineage.is_daughter()), lineage.frame, lineage.predecessor
    if not len(daughters):
        return daughters
    track, nodes = lineage.track_ids(), np.arange(len(lineage))
    length, last, largest = np.bincount(track), np.zeros(track.max() + 1, int), np.zeros(track.max() + 1)
    np.maximum.at(last, track, nodes)
    np.maximum.at(largest, track, size.astype(float))
    after = np.full(len(lineage) + 1, -1)
    after[before], after[-1] = nodes, -1

    order = np.lexsort((size[daughters], length[track[daughters]], is_held[daughters], before[daughters]))
    lesser, greater = pair = daughters[order].reshape(-1, 2).T
    mother, end = before[lesser], last[track[pair]]
    lasts = np.where(after[end] < 0, length[track[pair]], np.inf)

    # The sister regains the lost piece, which makes her the mother over again.
    sister = np.where(lasts[0] == 2, after[greater], greater)
    whole = size[sister] + size[end[0]]
    rejoins = (lasts[0] <= _SPLIT) & (track[after[sister]] == track[greater]) & (after[sister] >= 0)
    rejoins &= size[after[sister]] > whole - size[end[0]] / 2
    rejoins &= _are_alike(size[mother], whole) & _are_alike(size[mother], size[after[sister]])

    lasts = np.where(is_inside[end], lasts, np.inf)
    is_middle = rank_within(track, size) == length[track] // 2
    usual = np.bincount(track[is_middle], size[is_middle])[track[mother]]
    crumbles = largest[track[pair]].sum(axis=0) < _WHOLE * usual
    if crumbles.any():
        places = np.column_stack([frame / 2, position])
        to_third = KDTree(places[before < 0]).query(places[mother] + np.eye(places.shape[1])[0] / 2)[0]
        crumbles &= (lasts.min(axis=0) <= _FADING) | (to_third < 1)
    return lesser[(rejoins | crumbles | (lasts.max(axis=0) <= _DYING)) & ~is_held[lesser]]


def _are_alike(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.minimum(one, other) > _WHOLE * np.maximum(one, other)

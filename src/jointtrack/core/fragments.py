"""Divisions that the frames around them disprove: the pieces of one cell, or two that were taken for one.

A tracker judges a division by three cells. These rules see the mother's past and the daughters' future.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from jointtrack.core.groups import rank_within
from jointtrack.core.lineage import Lineage

_BRIEF, _DYING, _FADING = 2, 5, 10  # frames
_ALIKE = 0.75  # the least ratio of sizes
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
    while lineage.is_division().any():
        false = _Divisions(lineage, position, size.astype(float), is_inside).false_daughters(is_held)
        if not len(false):
            break
        predecessor = lineage.predecessor.copy()
        predecessor[false] = -1
        lineage = replace(lineage, predecessor=predecessor)
    return lineage


def _are_alike(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.minimum(one, other) > _ALIKE * np.maximum(one, other)


@dataclass(frozen=True)
class _Divisions:
    """`daughters` and what is said of them have shape (2, divisions), with the shorter-lived one first."""

    lineage: Lineage
    position: np.ndarray
    size: np.ndarray
    is_inside: np.ndarray

    @cached_property
    def track(self) -> np.ndarray:
        return self.lineage.track_ids()

    @cached_property
    def after(self) -> np.ndarray:
        """A successor of each node, or -1."""
        after = np.full(len(self.track) + 1, -1)
        after[self.lineage.predecessor], after[-1] = np.arange(len(self.track)), -1
        return after

    @cached_property
    def length(self) -> np.ndarray:
        """Of each node's track."""
        return np.bincount(self.track)[self.track]

    @cached_property
    def daughters(self) -> np.ndarray:
        nodes = np.flatnonzero(self.lineage.is_daughter())
        order = np.lexsort((self.size[nodes], self.length[nodes], self.lineage.predecessor[nodes]))
        return nodes[order].reshape(-1, 2).T

    @cached_property
    def mother(self) -> np.ndarray:
        return self.lineage.predecessor[self.daughters[0]]

    def _highest(self, values: np.ndarray) -> np.ndarray:
        """Along each daughter's track."""
        highest = np.zeros(self.track.max() + 1, values.dtype)
        np.maximum.at(highest, self.track, values)
        return highest[self.track[self.daughters]]

    @cached_property
    def end(self) -> np.ndarray:
        return self._highest(np.arange(len(self.track)))

    @cached_property
    def life(self) -> np.ndarray:
        """In frames; infinite for a daughter that divides."""
        return np.where(self.after[self.end] < 0, self.length[self.daughters], np.inf)

    @cached_property
    def usual(self) -> np.ndarray:
        """The mother's median size."""
        rows = np.flatnonzero(np.isin(self.track, self.track[self.mother], kind="table"))
        middle = rows[rank_within(self.track[rows], self.size[rows]) == self.length[rows] // 2]
        return np.bincount(self.track[middle], self.size[middle])[self.track[self.mother]]

    def _nearest(self, is_among: np.ndarray, nodes: np.ndarray, lag: int) -> np.ndarray:
        """For each node, one within a cell's diameter of it so many frames on, or -1."""
        among, frame = np.flatnonzero(is_among), self.lineage.frame
        tree = KDTree(np.column_stack([2 * frame[among], self.position[among]]))
        places = np.column_stack([2 * (frame[nodes] + lag), self.position[nodes]])
        return np.append(among, -1)[tree.query(places, distance_upper_bound=1)[1]]

    def rejoin(self) -> np.ndarray:
        """Whether one daughter soon regains the other, and so is the mother over again."""
        size, piece, greater = self.size, self.end[0], self.daughters[1]
        sister = np.where(self.life[0] == _BRIEF, self.after[greater], greater)
        healed, whole = self.after[sister], size[sister] + size[piece]
        is_mother = _are_alike(whole, size[self.mother]) | _are_alike(whole, self.usual)
        regains = (healed >= 0) & (self.track[healed] == self.track[greater])
        regains &= (size[healed] > whole - size[piece] / 2) & _are_alike(size[healed], whole)
        return (self.life[0] <= _BRIEF) & regains & is_mother

    def die(self) -> np.ndarray:
        """Whether both soon vanish, or both stay small and are not the only pieces or do not both last."""
        life = np.where(self.is_inside[self.end], self.life, np.inf)
        are_small = self._highest(self.size).sum(axis=0) < _ALIKE * self.usual
        has_third = self._nearest(self.lineage.predecessor < 0, self.mother, 1) >= 0
        return (life.max(axis=0) <= _DYING) | are_small & (has_third | (life.min(axis=0) <= _FADING))

    def swallowed(self) -> np.ndarray:
        """The neighbour that the mother has just taken in, and that comes out again; or -1."""
        size, before, node = self.size, self.lineage.predecessor, self.mother
        found = np.full(len(node), -1)
        for _ in range(_BRIEF):
            lost, own = self._nearest(self.after[:-1] < 0, node, -1), before[node]
            grew = (own >= 0) & (lost >= 0) & (size[node] > size[own] + size[lost] / 2)
            parts = np.sort(size[np.stack([own, lost])], axis=0)
            are_back = _are_alike(parts, np.sort(size[self.daughters], axis=0)).all(axis=0)
            found = np.where(grew & are_back & (self.track[own] == self.track[self.mother]), lost, found)
            node = np.where(own >= 0, own, node)
        return found

    def false_daughters(self, is_held: np.ndarray) -> np.ndarray:
        lost, are_held = self.swallowed(), is_held[self.daughters]
        apart = np.linalg.norm(self.position[self.daughters] - self.position[lost], axis=2)
        which = np.where(are_held.any(axis=0), are_held[0], np.where(lost >= 0, apart.argmin(axis=0), 0))
        false = np.where(which, self.daughters[1], self.daughters[0])
        return false[((lost >= 0) | self.rejoin() | self.die()) & ~is_held[false]]

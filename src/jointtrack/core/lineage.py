"""Who comes from whom."""

from dataclasses import dataclass

import numpy as np


def follow(step: np.ndarray, start: np.ndarray, length: int) -> np.ndarray:
    """Shape (length, starts): each start, and the nodes that follow it along `step`, then -1."""
    step, path = np.append(step, -1), [start]
    for _ in range(length - 1):
        path.append(step[path[-1]])
    return np.stack(path)


@dataclass(frozen=True)
class Lineage:
    """A forest with a node per object and frame, sorted by frame.

    A node with two successors divides. A predecessor may lie several frames back: a gap.

    Attributes:
        frame: The frame of each node.
        label: Its value in that frame's mask.
        predecessor: The node that it comes from, or -1.
    """

    frame: np.ndarray
    label: np.ndarray
    predecessor: np.ndarray

    def __len__(self) -> int:
        return len(self.frame)

    def select(self, keep: np.ndarray) -> "Lineage":
        """The nodes where `keep` is true, and the links among them."""
        renumbered = np.append(np.where(keep, np.cumsum(keep) - 1, -1), -1)
        return Lineage(self.frame[keep], self.label[keep], renumbered[self.predecessor[keep]])

    def is_division(self) -> np.ndarray:
        """Whether each node is the last of a mother: it has several successors."""
        return np.bincount(self.predecessor[self.predecessor >= 0], minlength=len(self)) > 1

    def is_daughter(self) -> np.ndarray:
        """Whether each node is the first after a division."""
        return (self.predecessor >= 0) & self.is_division()[self.predecessor]

    def follows_gap(self) -> np.ndarray:
        """Whether each node's predecessor lies more than one frame back."""
        return (self.predecessor >= 0) & (self.frame - self.frame[self.predecessor] > 1)

    def around(self, reach: int) -> np.ndarray:
        """Shape (nodes, 2 `reach`): the nodes before and after each in its track, or -1."""
        before, after = np.where(self.is_daughter(), -1, self.predecessor), np.full(len(self), -1)
        after[before[before >= 0]] = np.flatnonzero(before >= 0)
        paths = [follow(step, np.arange(len(self)), reach + 1)[1:] for step in (before, after)]
        return np.concatenate(paths).T

    def lineage_ids(self) -> np.ndarray:
        """A number from 1 for each node, shared by a cell and all its offspring."""
        return self._number_parts(self.predecessor < 0)

    def track_ids(self) -> np.ndarray:
        """A number from 1 for each node, which lasts across a gap and ends at a division."""
        return self._number_parts((self.predecessor < 0) | self.is_daughter())

    def parent_ids(self) -> np.ndarray:
        """For each node, the track id of its track's mother, or 0."""
        tracks, daughter = self.track_ids(), self.is_daughter()
        parent_of_track = np.zeros(tracks.max(initial=0) + 1, np.int64)
        parent_of_track[tracks[daughter]] = tracks[self.predecessor[daughter]]
        return parent_of_track[tracks]

    def ctc_labels(self) -> np.ndarray:
        """A number from 1 for each node, new after each gap and division, as the challenge's format asks."""
        return self._number_parts((self.predecessor < 0) | self.is_daughter() | self.follows_gap())

    def ctc_rows(self) -> np.ndarray:
        """The rows `label, first frame, last frame, parent label` of a challenge track file, sorted by label.

        The rows describe `label` as it stands. It must change wherever `ctc_labels` does and may change
        elsewhere: the challenge counts a link at which the label changes as a parent link.
        """
        linked = self.predecessor >= 0
        continues = linked & (self.label == self.label[self.predecessor])
        labels, first, length = np.unique(self.label, return_index=True, return_counts=True)
        if (~continues).sum() != len(labels) or (continues & (self.is_daughter() | self.follows_gap())).any():
            raise ValueError("A label must name one unbroken track: relabel with ctc_labels() first.")
        parents = np.where(linked[first], self.label[self.predecessor[first]], 0)
        start = self.frame[first]
        return np.stack([labels, start, start + length - 1, parents], axis=1).astype(np.int64)

    @classmethod
    def from_ctc_rows(cls, rows: np.ndarray) -> "Lineage":
        """The inverse of `ctc_rows`. Within a frame, nodes are sorted by label."""
        label, first, last, parent = rows[np.argsort(rows[:, 0])].T
        length = last - first + 1
        stop = np.cumsum(length)
        start = stop - length
        node = np.arange(length.sum())
        frame = node + np.repeat(first - start, length)
        predecessor = node - 1
        predecessor[start] = np.where(parent > 0, stop[np.searchsorted(label, parent)] - 1, -1)
        order = np.argsort(frame, kind="stable")
        renumbered = np.append(np.argsort(order), -1)
        return cls(frame[order], np.repeat(label, length)[order], renumbered[predecessor[order]])

    def _number_parts(self, starts: np.ndarray) -> np.ndarray:
        """Cut the links into `starts` and number the parts from 1, in the order of their first nodes."""
        root = np.where(starts, np.arange(len(self)), self.predecessor)
        # Each round doubles the distance that a node looks back.
        for _ in range(len(self).bit_length()):
            root = root[root]
        return np.cumsum(starts)[root]

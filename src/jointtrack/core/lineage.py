"""Who comes from whom."""

from dataclasses import dataclass

import numpy as np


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

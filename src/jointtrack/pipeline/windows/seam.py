"""Where one window hands over to the next, and which cells go on from there.

Near its ends a window knows little of a cell's past or future. So the seam lies in the middle half of the
overlap, at the frame about which both agree best.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jointtrack.core.groups import rank_within
from jointtrack.pipeline.correction.cells import Cells


def _partners(one: Cells, other: Cells, shift: int) -> np.ndarray:
    """For each node, the other's node at its inner point, or -1. A last entry is there for -1 to index."""
    points = one.inner + np.append(shift, np.zeros(len(one.shape), int))
    is_shared, partner = (points[:, 0] >= 0) & (points[:, 0] < other.frames), np.full(len(one) + 1, -1)
    partner[:-1][is_shared] = other.at(points[is_shared])
    return partner


@dataclass(frozen=True)
class Seam:
    """`later` starts at the frame `shift` of `earlier`."""

    earlier: Cells
    later: Cells
    shift: int
    max_gap: int

    @cached_property
    def _back(self) -> np.ndarray:
        return _partners(self.later, self.earlier, self.shift)

    @cached_property
    def frame(self) -> int:
        """The first that is taken from the later window, as that counts."""
        earlier, later, overlap = self.earlier, self.later, self.earlier.frames - self.shift
        back, onward = self._back, _partners(earlier, later, -self.shift)
        is_odd = onward[back[:-1]] != np.arange(len(later))
        is_odd |= back[later.predecessor] != np.append(earlier.predecessor, -1)[back[:-1]]
        is_lost = back[onward[:-1]] != np.arange(len(earlier))
        frames = np.append(later.frame[is_odd], earlier.frame[is_lost] - self.shift)
        disputes = np.bincount(frames[frames >= 0], minlength=overlap)
        choices = np.arange(overlap // 4, overlap - overlap // 4 + 1)
        cost = disputes[choices - 1] + disputes[choices] + np.abs(choices - overlap / 2) / overlap
        return int(choices[cost.argmin()])

    def links(self) -> tuple[np.ndarray, np.ndarray]:
        """Across the seam: nodes of the earlier window, and their successors in the later."""
        earlier, later, last = self.earlier, self.later, self.frame + self.shift - 1
        heir = np.flatnonzero((later.frame >= self.frame) & (later.predecessor >= 0))
        heir = heir[later.frame[later.predecessor[heir]] < self.frame]
        own, first, family = np.unique(later.predecessor[heir], return_index=True, return_inverse=True)

        # Either window may have a gap where the other has found the cell.
        seen, kept = own, np.flatnonzero((earlier.frame <= last) & (earlier.predecessor >= 0))
        for _ in range(self.max_gap):
            seen = np.where(self._back[seen] < 0, np.append(later.predecessor, -1)[seen], seen)
        source, onward = self._back[seen], np.append(np.arange(len(earlier)), -1)
        onward[earlier.predecessor[kept]] = kept
        onward[:-1][np.bincount(earlier.predecessor[kept], minlength=len(earlier)) > 1] = -1
        for _ in range(self.frame):
            source = onward[source]

        lag = later.frame[heir[first]] + self.shift - np.append(earlier.frame, 0)[source]
        longest = np.where(np.bincount(family) > 1, 1, self.max_gap + 1)
        source = np.where(lag <= longest, source, -1)
        is_linked = (source >= 0) & (rank_within(source + 1, -later.size[own]) == 0)
        return source[family][is_linked[family]], heir[is_linked[family]]

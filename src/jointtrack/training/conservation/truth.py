"""What complete truth says about detections: their counts, their divisions and the flow between them."""

from dataclasses import dataclass, replace

import numpy as np

from jointtrack.conservation.detected import Detected, grown
from jointtrack.conservation.problem import Flow, Problem
from jointtrack.core.groups import count_pairs, rank_within
from jointtrack.core.truth import Truth
from jointtrack.training.conservation.forests import UNKNOWN, Examples

_HALO = 0.15  # cell diameters by which a detection may fall short of its marker
# The challenge's AOGM: 10 for a missed cell, 5 for one that is not cut from another, 1 for a false one,
# 1.5 for a missed link and 1 for a false one. It hardly counts divisions, so that weight is ours.
_MISSED, _MERGED, _FALSE, _MISSED_LINK, _FALSE_LINK, _DIVISION = 10, 5, 1, 1.5, 1, 2


@dataclass(frozen=True)
class Matched:
    """Detections, and for each node of the true lineage the one that holds it, or -1."""

    detected: Detected
    truth: Truth
    holder: np.ndarray
    margin: int

    @classmethod
    def of(cls, detected: Detected, truth: Truth, margin: int) -> "Matched":
        """Detections in the margin that hold no marker are left out, since the truth is silent there."""
        runs = grown(detected.objects.runs, detected.shape, detected.spacing, _HALO * detected.diameter)
        lineage, holder = truth.lineage, np.full(len(truth.lineage), -1)
        for t, markers in truth.markers.items():
            pixels, present = np.flatnonzero(markers), np.flatnonzero(lineage.frame == t)
            label, piece, overlap = count_pairs(markers.take(pixels), runs.at(pixels + t * markers.size))
            is_best = rank_within(label, -overlap * np.where(piece > 0, 1, 0.3)) == 0
            found = np.zeros(max(markers.max(), lineage.label.max(initial=0)) + 1, int)
            found[label[is_best]] = piece[is_best]
            holder[present] = found[lineage.label[present]] - 1
        is_known = np.isin(np.arange(len(detected.detections)), holder) | (detected.to_edge >= margin)
        return cls(detected.select(is_known), truth, np.append(np.cumsum(is_known) - 1, -1)[holder], margin)

    def _per_detection(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.holder + 1, values, len(self.detected.detections) + 1)[1:].astype(int)

    @property
    def count(self) -> np.ndarray:
        return self._per_detection(np.ones(len(self.holder)))

    @property
    def divides(self) -> np.ndarray:
        return self._per_detection(self.truth.lineage.is_division()).clip(max=1)

    def examples(self, is_used: np.ndarray | bool = True) -> Examples:
        """Only a single cell can divide, and in the last frame nobody sees it."""
        count, detected = self.count, self.detected
        could_divide = (count == 1) & (detected.detections.frame < detected.frames[-1]) & is_used
        return Examples(
            detected, np.where(is_used, count, UNKNOWN), np.where(could_divide, self.divides, UNKNOWN)
        )

    def flow(self, problem: Problem) -> Flow:
        """As much of the truth as the graph can hold."""
        source, target = np.append(self.holder, -1)[self.truth.lineage.predecessor], self.holder
        taken = np.sort((source << 32 | target)[(source >= 0) & (target >= 0)])
        keys = problem.source << 32 | problem.target
        moved = taken.searchsorted(keys, "right") - taken.searchsorted(keys)
        return problem.conserved(Flow(self.count, self.divides, moved))


def loss_against(problem: Problem, true: Flow) -> Problem:
    """A problem whose energy counts a flow's errors, about as AOGM does.

    A missed link shows as a false end and a false beginning, or as a false link in its place.
    """
    count, right = np.arange(problem.most + 1), true.count[:, None]
    missing = np.where(count == 0, _MISSED, _MERGED) * (right - count).clip(min=0)
    appearing, vanishing = problem.ends(true)
    return replace(
        problem,
        count=missing + _FALSE * (count - right).clip(min=0),
        idle=np.zeros(len(true.moved)),
        move=(_MISSED_LINK + _FALSE_LINK) * (true.moved == 0),
        division=_DIVISION * (np.arange(2) != true.divides[:, None]),
        appear=_MISSED_LINK / 2 * (appearing == 0) * (problem.appear > 0),
        vanish=_MISSED_LINK / 2 * (vanishing == 0) * (problem.vanish > 0),
    )

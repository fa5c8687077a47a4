"""Tracking anew in a part of a movie, from a solution that holds everywhere else."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from jointtrack.detect.candidates import Candidates
from jointtrack.detect.propose import Requests
from jointtrack.joint.feedback import Doubts
from jointtrack.joint.graph import Graph
from jointtrack.joint.problem import FIRST, NONE, SOURCE, Problem, State
from jointtrack.joint.sampler.chain import Chain
from jointtrack.joint.tracker import JointTracker, TrackerSettings

_KEPT = 1000.0  # the reward for a link that must stay, as a link or as half of a division
_SURE_CUT = (
    -0.7,
    0.0,
)  # the price per frame of cutting what a certain cell runs into, and what it comes out of


@dataclass(frozen=True)
class Given:
    """A solution to start from, and what may become of it. Arrays have a value for each of its nodes.

    Attributes:
        cell: Its candidate.
        predecessor: A node, or NONE.
        is_loose: Whether it may be removed.
        is_open_in, is_open_out: Whether it may get another predecessor, and other successors.
        is_certain: Whether it is known to be one cell.
        is_linked: Whether it keeps its predecessor, which may still gain or lose a second daughter.
        barred: Shape (2, pairs): nodes that may not be linked.
        admits: For each of the candidates, whether it may become a cell.
    """

    cell: np.ndarray
    predecessor: np.ndarray
    is_loose: np.ndarray
    is_open_in: np.ndarray
    is_open_out: np.ndarray
    is_certain: np.ndarray
    is_linked: np.ndarray
    barred: np.ndarray
    admits: Callable[[Candidates], np.ndarray]

    def transitions(self) -> np.ndarray:
        heirs = np.flatnonzero(self.predecessor != NONE)
        heirs = heirs[np.argsort(self.predecessor[heirs], kind="stable")]
        source, first, count = np.unique(self.predecessor[heirs], return_index=True, return_counts=True)
        second = np.where(count > 1, self.cell[heirs[first + count - 1]], NONE)
        return np.stack([self.cell[source], self.cell[heirs[first]], second], axis=1, dtype=np.int32)


class WindowTracker(JointTracker):
    """Searches, asks the detector and samples as for a whole movie, but starts from what is `Given`."""

    def __init__(
        self,
        graph: Graph,
        settings: TrackerSettings,
        seed: int,
        ask: Callable[[Candidates, Requests], None] | None,
        given: Given,
    ) -> None:
        self.given, self._surely_cut = given, np.zeros(0, int)
        super().__init__(graph, settings, seed, ask)
        self._start = graph.require(given.transitions())
        self.problem = self._posed(graph.problem())

    def _of_candidates(self, values: np.ndarray, others: np.ndarray | int) -> np.ndarray:
        """From a value per node to one per candidate, with a last for NONE to index."""
        spread = np.append(np.broadcast_to(others, len(self.candidates)), True).astype(values.dtype)
        spread[self.given.cell] = values
        return spread

    def _posed(self, problem: Problem) -> Problem:
        given, ends = self.given, problem.transitions
        source = self._of_candidates(np.where(given.is_linked, given.cell[given.predecessor], NONE), NONE)
        kept = ((source[ends[:, FIRST:]] == ends[:, :FIRST]) & (ends[:, FIRST:] != NONE)).sum(axis=1)
        return replace(
            problem, transition_energy=(problem.transition_energy - _KEPT * kept).astype(np.float32)
        )

    def _held(self, problem: Problem) -> State:
        given, ends = self.given, problem.transitions.astype(np.int64)
        is_admitted = given.admits(self.candidates) & ~self.graph.hopeless
        is_loose, is_open_in, is_open_out = (
            self._of_candidates(flags, is_admitted)
            for flags in (given.is_loose, given.is_open_in, given.is_open_out)
        )
        one, other = given.cell[given.barred].astype(np.int64)
        is_barred = np.isin(ends[:, :FIRST] << 32 | ends[:, FIRST:], one << 32 | other)
        is_open = is_open_out[ends[:, SOURCE]] & (is_open_in[ends[:, FIRST:]] & ~is_barred).all(axis=1)
        return State(~is_loose[:-1] | (self.ask is None), ~is_open)

    def _keeps_source(self) -> np.ndarray:
        return self._of_candidates(self.given.is_linked | ~self.given.is_open_in, False)

    def _prices(self, found: Doubts) -> np.ndarray:
        """Cells do not fuse, so what follows on two cells is two as well, whatever the detector says."""
        price, (cell, lost, _), frame = super()._prices(found), found.grounds.T, self.candidates.frame
        is_certain = self._of_candidates(
            self.given.is_certain, np.isin(self.candidates.replaces[:, 0], self._surely_cut)
        )
        is_sure = is_certain[lost] & ~found.is_mother
        self._surely_cut = np.append(self._surely_cut, cell[is_sure])
        most = np.where(frame[cell] > frame[lost], *_SURE_CUT)
        price[cell[is_sure]] = np.minimum(price[cell], most)[is_sure]
        return price

    def first_choice(self, problem: Problem) -> Chain:
        start = problem.empty_state()
        start.cells[self.given.cell], start.transitions[self._start] = True, True
        chain = self.chain(problem, start)
        chain.clamp(self._held(problem))
        return chain

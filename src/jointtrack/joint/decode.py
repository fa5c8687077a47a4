"""Bayes-risk decoding (section 5.2), under a loss per object rather than per pixel.

A sample marks each of its cells at its core piece, as the Cell Tracking Challenge's truth does. Against a
sample, a cell is right if it holds exactly one mark, of a cell of about its size, and a transition if the
sample has it between the marked cells. The loss counts wrong and missed variables, so an edge that is right
with probability p adds 1 − 2p to the risk: (5.7), summed over a cell's shape variants. A missed cell counts
for more than a false one.
"""

from dataclasses import dataclass, replace

import numpy as np

from jointtrack.joint.problem import NONE, SECOND, SOURCE, Problem, State, arrivals

_ALIKE = 0.75  # the least ratio of sizes; or a part would pass for the whole, and for itself besides
_MISSED = 4.0  # the loss of a missed cell, which also breaks its track, against 1 for a false one
_OWN_SHAPE = 0.1  # among variants that are all right, prefer the one that was sampled most


@dataclass(frozen=True)
class Marginals:
    """How often variables were right; zero for those in no sample.

    Attributes:
        cell: That a candidate is exactly one cell.
        shape: That it is a cell, pixel for pixel.
        divides: That it is one cell, and a mother.
        transition: That a transition is right.
        descends: Shape (transitions, 2): that each target comes from the source, given that both are right.
    """

    cell: np.ndarray
    shape: np.ndarray
    divides: np.ndarray
    transition: np.ndarray
    descends: np.ndarray


def marginals(problem: Problem, core: np.ndarray, samples: list[State]) -> Marginals:
    """`core` is the piece at which each candidate is marked."""
    cells = len(problem.frame)
    shape = np.mean([sample.cells for sample in samples], axis=0)
    used = np.flatnonzero(np.any([sample.transitions for sample in samples], axis=0))
    members, size = problem.members.astype(np.int64), problem.profile.sum(axis=1)
    right, divides = np.zeros((2, cells))
    transition = np.zeros(len(problem.transitions))
    agree, comparable = np.zeros((2, len(problem.transitions), 2))
    for sample in samples:
        on, active = np.flatnonzero(sample.cells), problem.transitions[sample.transitions]
        marks = np.zeros((members.shape[1], 2), np.int64)
        marks[core[on]] = np.column_stack([np.ones_like(on), on])
        count, marked = (members @ marks).T
        # Arrays have a last entry for NONE to index.
        marked = np.where((count == 1) & (shape > 0), marked, NONE)
        is_alike = np.minimum(size, size[marked]) > _ALIKE * np.maximum(size, size[marked])
        marked = np.append(np.where(is_alike, marked, NONE), NONE)
        parent, is_mother = np.full(cells + 1, NONE), np.zeros(cells + 1, bool)
        row, target = arrivals(active)
        parent[target], is_mother[active[:, SOURCE]] = active[row, SOURCE], active[:, SECOND] != NONE

        ends = marked[problem.transitions[used]]
        source, targets, is_division = ends[:, :1], ends[:, 1:], problem.transitions[used, SECOND] != NONE
        both_right = (source != NONE) & (targets != NONE)
        descends = both_right & (parent[targets] == source)
        right += marked[:-1] != NONE
        divides += is_mother[marked[:-1]]
        agree[used] += descends
        comparable[used] += both_right
        transition[used] += (descends.sum(axis=1) == 1 + is_division) & (
            is_mother[source[:, 0]] == is_division
        )
    n = len(samples)
    return Marginals(right / n, shape, divides / n, transition / n, agree / comparable.clip(min=1))


@dataclass(frozen=True)
class Dispute:
    """The variables on which samples differ, and the cells at the ends of such transitions.

    All else is certain, and no constraint ties it to these.
    """

    cells: np.ndarray
    transitions: np.ndarray

    @classmethod
    def among(cls, problem: Problem, samples: list[State]) -> "Dispute":
        cells = np.any([sample.cells != samples[0].cells for sample in samples], axis=0)
        differ = np.flatnonzero(np.any([s.transitions != samples[0].transitions for s in samples], axis=0))
        ends = problem.transitions[differ]
        cells[ends[ends != NONE]] = True
        return cls(np.flatnonzero(cells), differ)

    def of_problem(self, problem: Problem) -> Problem:
        cells, renumbered = self.cells, np.full(len(problem.frame) + 1, NONE)
        renumbered[cells] = np.arange(len(cells))
        per_cell = ("members", "frame", "position", "profile", "cell_energy")
        return replace(
            problem,
            **{name: getattr(problem, name)[cells] for name in per_cell},
            transitions=renumbered[problem.transitions[self.transitions]],
            transition_energy=problem.transition_energy[self.transitions],
        )

    def of_state(self, state: State) -> State:
        return State(state.cells[self.cells], state.transitions[self.transitions])

    def settled(
        self, problem: Problem, sample: State, decision: State, chances: Marginals
    ) -> tuple[State, Marginals]:
        """The decision and marginals for the whole problem, of which `sample` is any sample."""
        cells, transitions = sample.cells.copy(), sample.transitions.copy()
        cells[self.cells], transitions[self.transitions] = False, False
        on, certain = problem.transitions[transitions], np.zeros(len(cells))
        certain[on[on[:, SECOND] != NONE, SOURCE]] = 1
        whole = Marginals(
            cells * 1.0,
            cells * 1.0,
            certain,
            transitions * np.float32(1),
            np.ones((len(transitions), 2), np.float32),
        )
        whole.cell[self.cells], whole.shape[self.cells] = chances.cell, chances.shape
        whole.divides[self.cells] += chances.divides
        whole.transition[self.transitions], whole.descends[self.transitions] = (
            chances.transition,
            chances.descends,
        )
        cells[self.cells], transitions[self.transitions] = decision.cells, decision.transitions
        return State(cells, transitions), whole


def risk(problem: Problem, marginals: Marginals) -> Problem:
    """The problem whose energy is the Bayes risk. Its constraints keep the decision a valid lineage."""
    edges = 1 + (problem.transitions[:, SECOND] != NONE)
    return replace(
        problem,
        cell_energy=(1 - (1 + _MISSED) * marginals.cell + _OWN_SHAPE * (0.5 - marginals.shape)).astype(
            np.float32
        ),
        transition_energy=(edges * (1 - 2 * marginals.transition)).astype(np.float32),
        reach=0,
    )

"""Bayes-risk decoding (section 5.2), under a loss per object rather than per pixel.

A sample marks each of its cells at its core piece, as the Cell Tracking Challenge's truth does. Against a
sample, a cell is right if it holds exactly one mark, and a transition if the sample has it between the marked
cells. The loss counts wrong and missed variables, so a variable that is right with probability p adds 1 − 2p
to the risk: (5.7), summed over a cell's shape variants.
"""

from dataclasses import dataclass, replace

import numpy as np

from jointtrack.joint.problem import NONE, SECOND, SOURCE, Problem, State, arrivals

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
    members = problem.members.astype(np.int64)
    right, divides = np.zeros((2, cells))
    transition = np.zeros(len(problem.transitions))
    agree, comparable = np.zeros((2, len(problem.transitions), 2))
    for sample in samples:
        on, active = np.flatnonzero(sample.cells), problem.transitions[sample.transitions]
        marks = np.zeros((members.shape[1], 2), np.int64)
        marks[core[on]] = np.column_stack([np.ones_like(on), on])
        count, marked = (members @ marks).T
        # Arrays have a last entry for NONE to index.
        marked = np.append(np.where((count == 1) & (shape > 0), marked, NONE), NONE)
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


def risk(problem: Problem, marginals: Marginals) -> Problem:
    """The problem whose energy is the Bayes risk. Its constraints keep the decision a valid lineage."""
    edges = 1 + (problem.transitions[:, SECOND] != NONE)
    return replace(
        problem,
        cell_energy=(1 - 2 * marginals.cell + _OWN_SHAPE * (0.5 - marginals.shape)).astype(np.float32),
        transition_energy=(edges * (1 - 2 * marginals.transition)).astype(np.float32),
        reach=0,
    )

"""Steps of the sampler to learn from: at each, the proposals and what they would do to the loss."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from jointtrack.joint.potentials import KINDS, Evidence, Potentials
from jointtrack.joint.problem import MOTION_TERMS, NONE, Problem, State
from jointtrack.joint.tracker import JointTracker
from jointtrack.training.matching import Matching, Window

_DECIDED = 7.0  # a right choice by this much energy has next to no gradient


@dataclass
class Steps:
    """A batch. Variables are ordered as KINDS, and the motion terms come last.

    Attributes:
        evidence: About the variables of each kind.
        relief: `Graph.relief` of the cells.
        proposal, variable, change: The entries of a sparse matrix, proposals × variables.
        step: The step of each proposal, from 0.
        gain: Each proposal's decrease of loss (5.9).
    """

    evidence: dict[str, Evidence]
    relief: Tensor
    proposal: Tensor
    variable: Tensor
    change: Tensor
    step: Tensor
    gain: Tensor
    count: int


def energies(potentials: Potentials, evidence: dict[str, Evidence], relief: Tensor) -> Tensor:
    cells, *transitions = (potentials(kind, evidence[kind]) for kind in KINDS)
    return torch.cat([cells - relief.to(cells.device), *transitions, potentials.motion_weights()])


class Lesson:
    """A window that the tracker has solved, feedback included, with the loss of each variable."""

    def __init__(self, window: Window, tracker: JointTracker) -> None:
        self.tracker, self.mode = tracker, tracker.find_mode().state
        self.problem = problem = tracker.problem
        self.appearance = tracker.graph.appearance
        matching = Matching(window, tracker.candidates)
        self.loss = replace(
            problem,
            cell_energy=matching.cell_loss(),
            transition_energy=matching.transition_loss(problem.transitions),
            motion=np.zeros(MOTION_TERMS),
        )

    def _evidence(self, variables: np.ndarray) -> tuple[dict[str, Evidence], np.ndarray]:
        """For cells and transitions, numbered as in a survey: their evidence, and the order that it is in."""
        problem, cells = self.problem, len(self.problem.frame)
        alone = np.column_stack([np.arange(cells), np.full((cells, 2), NONE)])
        ids = np.concatenate([alone, problem.transitions], dtype=np.int32)[variables]
        ends = (ids != NONE).sum(axis=1)
        gather = self.tracker.graph.potentials.evidence
        evidence = {kind: gather(kind, self.appearance, ids[ends == count]) for kind, count in KINDS.items()}
        return evidence, variables[np.argsort(ends, kind="stable")]

    def states(self) -> list[State]:
        """The ideal run (5.9), which is the sampler with the loss for its energy, and the model's own run."""
        start = self.tracker.first_choice(self.problem).state
        ideal = self.tracker.cool(self.tracker.chain(self.loss, self.mode), [0, 0]).state
        return [start, ideal, self.mode]

    def batches(self, size: int, most: int, rng: np.random.Generator) -> list[Steps]:
        """At most `most` steps whose outcome is in doubt or wrong, in batches of about `size`."""
        surveys = [self.tracker.chain(self.problem, state).survey() for state in self.states()]
        changes = sparse.vstack([survey.changes for survey in surveys], format="csr")
        step = np.cumsum(np.concatenate([np.diff(survey.anchor, prepend=NONE) != 0 for survey in surveys]))
        gain, energy = -(changes @ _weights(self.loss)), changes @ _weights(self.problem)
        chosen = rng.permutation(np.unique(step[(gain > 0) | ((gain < 0) & (energy < _DECIDED))]))[:most]
        parts = np.array_split(chosen, len(chosen) // size + 1)
        rows = [np.flatnonzero(np.isin(step, part)) for part in parts if len(part)]
        return [self._batch(changes[part], step[part], gain[part]) for part in rows]

    def _batch(self, changes: sparse.csr_array, step: np.ndarray, gain: np.ndarray) -> Steps:
        motion = np.arange(changes.shape[1] - MOTION_TERMS, changes.shape[1])
        evidence, variables = self._evidence(np.setdiff1d(changes.indices, motion))
        entries = changes[:, np.append(variables, motion)].tocoo()
        steps, step = np.unique(step, return_inverse=True)
        arrays = (
            entries.row.astype(int),
            entries.col.astype(int),
            entries.data,
            step,
            gain.astype(np.float32),
        )
        proposal, variable, change, step_of, gains = map(torch.from_numpy, arrays)
        relief = torch.from_numpy(self.tracker.graph.relief[variables[variables < len(self.problem.frame)]])
        return Steps(evidence, relief, proposal, variable, change, step_of, gains, len(steps))


def _weights(problem: Problem) -> np.ndarray:
    return np.concatenate([problem.cell_energy, problem.transition_energy, problem.motion])

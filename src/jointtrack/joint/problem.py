"""The model of section 5.1 as flat tables: variables, constraints and energies.

There is a variable per detection candidate, and one per transition: a link, perhaps over a gap, or a
division. A state is feasible if its cells share no piece, each transition's ends are on, and no cell has
more than one transition in or out. A tracklet variable is on when a cell and the links around it are,
so it needs no table, and the constraints that 5.1.1 puts on tracklets hold by construction.

    energy = Σ cells + Σ transitions + Σ tracklets motion · basis(tracklet),     p(state) ∝ exp(−energy)
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from jointtrack.core.lineage import follow

NONE = -1
SOURCE, FIRST, SECOND = range(3)  # the columns of `transitions`; a link's SECOND is NONE
MOTION_TERMS = 5
LONGEST_REACH = 2
LARGEST_DEVIATION = 1.0


@dataclass(frozen=True)
class State:
    """A truth value for each cell and each transition."""

    cells: np.ndarray
    transitions: np.ndarray

    def grown(self, cells: int, transitions: int) -> "State":
        """The same state in tables that have since gained rows."""
        return State(
            np.pad(self.cells, (0, cells - len(self.cells))),
            np.pad(self.transitions, (0, transitions - len(self.transitions))),
        )


@dataclass(frozen=True)
class Problem:
    """Vectors are (z, y, x), and lengths are in typical cell diameters.

    Attributes:
        places: Frame and position of each piece.
        members: Cells × pieces.
        profile: Shape (cells, sectors): the size of each cell in each direction from its centre, in any unit.
        cell_energy: Includes the costs of appearing and vanishing.
        transition_energy: Takes those costs back from the ends that it joins.
        motion: The weights of `motion_basis`.
        reach: The links on either side of a tracklet's middle cell; 0 for no tracklets.
    """

    places: np.ndarray
    members: sparse.csr_array
    frame: np.ndarray
    position: np.ndarray
    profile: np.ndarray
    transitions: np.ndarray
    cell_energy: np.ndarray
    transition_energy: np.ndarray
    motion: np.ndarray
    reach: int = 1

    def empty_state(self) -> State:
        return State(np.zeros(len(self.frame), bool), np.zeros(len(self.transitions), bool))

    def table_energy(self, state: State) -> float:
        """The energy without motion, which is what a linear program over these variables can express."""
        parts = self.cell_energy[state.cells], self.transition_energy[state.transitions]
        return float(sum(part.sum(dtype=np.float64) for part in parts))

    def energy(self, state: State) -> float:
        if not self.reach:
            return self.table_energy(state)
        on = tracklets(self.transitions[state.transitions], len(self.frame), self.reach)
        basis = motion_basis(on, self.frame, self.position, self.profile)
        return self.table_energy(state) + float((basis @ self.motion).sum())


def arrivals(transitions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row and the target of every arrival: one per link, and two per division."""
    targets = transitions[:, FIRST:].ravel()
    entry = np.flatnonzero(targets != NONE)
    return entry // 2, targets[entry]


def linked_neighbours(transitions: np.ndarray, cells: int) -> tuple[np.ndarray, np.ndarray]:
    """The cell before and the cell after each cell along the links among these transitions, or NONE."""
    source, target, _ = transitions[transitions[:, SECOND] == NONE].T
    before, after = np.full((2, cells), NONE)
    before[target], after[source] = source, target
    return before, after


def tracklets(transitions: np.ndarray, cells: int, reach: int) -> np.ndarray:
    """Rows of 2 `reach` + 1 linked cells, earliest first."""
    after = linked_neighbours(transitions, cells)[1]
    rows = follow(after, np.flatnonzero(after != NONE), 2 * reach + 1).T
    return rows[rows[:, -1] != NONE]


def motion_basis(
    tracklets: np.ndarray, frame: np.ndarray, position: np.ndarray, profile: np.ndarray
) -> np.ndarray:
    """(1, √p, p, √s, s) for each tracklet, so that a Gaussian in √p and √s is linear in it.

    A straight line through the other cells, by least squares in time, predicts the middle one. p is the
    thesis's motion position, the distance from that prediction. s is −log of the Jaccard index of the profile
    and its prediction: the thesis's motion size with one sector, and its motion shape with many. The roots
    give both the long tails that real cells have.
    """
    middle = tracklets.shape[1] // 2
    cell, others = tracklets[:, middle], np.delete(tracklets, middle, axis=1)
    time = (frame[others] - frame[cell, None]).astype(float)
    weight = (time**2).sum(axis=1, keepdims=True) - time.sum(axis=1, keepdims=True) * time
    weight = (weight / weight.sum(axis=1, keepdims=True))[..., None]
    away = position[cell] - (weight * position[others]).sum(axis=1)
    shapes = np.stack([profile[cell], (weight * profile[others]).sum(axis=1).clip(min=0)])
    jaccard = shapes.min(axis=0).sum(axis=1) / shapes.max(axis=0).sum(axis=1)
    p = np.linalg.norm(away, axis=1).clip(max=LARGEST_DEVIATION)
    s = np.abs(np.log(jaccard.clip(min=np.exp(-LARGEST_DEVIATION))))
    return np.stack([np.ones_like(p), np.sqrt(p), p, np.sqrt(s), s], axis=1)

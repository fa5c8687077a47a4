"""The model of section 5.1 as flat tables: variables, constraints and energies.

There is a variable per detection candidate, and one per transition: a link, perhaps over a gap, or a
division. A state is feasible if its cells share no piece, each transition's ends are on, and no cell has
more than one transition in or out. A tracklet variable is on when a cell and its two links are, so it needs
no table, and the constraints that 5.1.1 puts on tracklets hold by construction.

    energy = Σ cells + Σ transitions + Σ tracklets motion · basis(tracklet),     p(state) ∝ exp(−energy)
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

NONE = -1
SOURCE, FIRST, SECOND = range(3)  # the columns of `transitions`; a link's SECOND is NONE
MOTION_TERMS = 5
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
        size: Of each cell, in any unit.
        cell_energy: Includes the costs of appearing and vanishing.
        transition_energy: Takes those costs back from the ends that it joins.
        motion: The weights of `motion_basis`.
    """

    places: np.ndarray
    members: sparse.csr_array
    frame: np.ndarray
    position: np.ndarray
    size: np.ndarray
    transitions: np.ndarray
    cell_energy: np.ndarray
    transition_energy: np.ndarray
    motion: np.ndarray

    def empty_state(self) -> State:
        return State(np.zeros(len(self.frame), bool), np.zeros(len(self.transitions), bool))

    def table_energy(self, state: State) -> float:
        """The energy without motion, which is what a linear program over these variables can express."""
        parts = self.cell_energy[state.cells], self.transition_energy[state.transitions]
        return float(sum(part.sum(dtype=np.float64) for part in parts))

    def energy(self, state: State) -> float:
        on = tracklets(self.transitions[state.transitions], len(self.frame))
        basis = motion_basis(on, self.frame, self.position, self.size)
        return self.table_energy(state) + float((basis @ self.motion).sum())


def arrivals(transitions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row and the target of every arrival: one per link, and two per division."""
    row, column = np.nonzero(transitions[:, FIRST:] != NONE)
    return row, transitions[row, FIRST + column]


def linked_neighbours(transitions: np.ndarray, cells: int) -> tuple[np.ndarray, np.ndarray]:
    """The cell before and the cell after each cell along the links among these transitions, or NONE."""
    source, target, _ = transitions[transitions[:, SECOND] == NONE].T
    before, after = np.full((2, cells), NONE)
    before[target], after[source] = source, target
    return before, after


def tracklets(transitions: np.ndarray, cells: int) -> np.ndarray:
    """Rows of (before, cell, after) for the cells with a link on both sides."""
    before, after = linked_neighbours(transitions, cells)
    inner = np.flatnonzero((before != NONE) & (after != NONE))
    return np.stack([before[inner], inner, after[inner]], axis=1)


def motion_basis(
    tracklets: np.ndarray, frame: np.ndarray, position: np.ndarray, size: np.ndarray
) -> np.ndarray:
    """(1, √p, p, √s, s) for rows of (before, cell, after), so that a Gaussian in √p and √s is linear in it.

    p is the thesis's motion position, the distance from the interpolated position, and s its motion size,
    |log(size / interpolated size)|. The roots give both the long tails that real cells have.
    """
    before, cell, after = tracklets.T
    late = (frame[cell] - frame[before]) / (frame[after] - frame[before])
    expected_position = position[before] + late[:, None] * (position[after] - position[before])
    expected_size = size[before] + late * (size[after] - size[before])
    p = np.linalg.norm(position[cell] - expected_position, axis=1).clip(max=LARGEST_DEVIATION)
    s = np.abs(np.log(size[cell] / expected_size)).clip(max=LARGEST_DEVIATION)
    return np.stack([np.ones_like(p), np.sqrt(p), p, np.sqrt(s), s], axis=1)

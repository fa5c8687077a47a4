"""The linear relaxation of a tracking problem: a lower bound on its energy without motion."""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from jointtrack.joint.problem import SOURCE, Problem, arrivals


def lower_bound(problem: Problem, seconds: float = 1200) -> float:
    cells, transitions = len(problem.frame), len(problem.transitions)

    def incidence(cell: np.ndarray, transition: np.ndarray) -> sparse.coo_array:
        return sparse.coo_array((np.ones(len(cell)), (cell, transition)), shape=(cells, transitions))

    leaving = incidence(problem.transitions[:, SOURCE], np.arange(transitions))
    arriving = incidence(*arrivals(problem.transitions)[::-1])
    present = sparse.eye_array(cells)
    # A piece is in one cell at most, and only a cell that is on has a transition out, or in.
    rows = sparse.block_array([[problem.members.T, None], [-present, leaving], [-present, arriving]])
    limits = np.append(np.ones(problem.members.shape[1]), np.zeros(2 * cells))
    energy = np.append(problem.cell_energy, problem.transition_energy)
    solved = linprog(energy, rows, limits, bounds=(0, 1), options={"time_limit": seconds})
    if not solved.success:
        raise RuntimeError(f"HiGHS did not solve the relaxation: {solved.message}")
    return solved.fun

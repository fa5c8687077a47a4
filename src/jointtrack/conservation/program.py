"""A `Problem` as an integer linear program.

Its columns are: for each detection an indicator per count from 1 to m, then each detection's d, each
transition's first cell, and each transition's further cells. a and v are the slack of the conservation rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from jointtrack.conservation.problem import Flow, Problem

TOLERANCE = 1e-5


@dataclass(frozen=True)
class Program:
    """Minimise offset + cost · values, with matrix @ values ≤ limit and 0 ≤ values ≤ upper."""

    offset: float
    cost: np.ndarray
    upper: np.ndarray
    matrix: sparse.csc_array
    limit: np.ndarray

    def objective(self, values: np.ndarray) -> float:
        return self.offset + float(self.cost @ values)

    def allows(self, values: np.ndarray) -> bool:
        within = ((values >= 0) & (values <= self.upper)).all()
        return bool(within and (self.matrix @ values <= self.limit + TOLERANCE).all())

    def around(self, values: np.ndarray, free: np.ndarray) -> "Program":
        """The program of the columns `free`, with all others held at their values."""
        held, matrix = values.copy(), self.matrix[:, free]
        held[free] = 0
        rows = np.unique(matrix.indices)
        limit = (self.limit - self.matrix @ held)[rows]
        return Program(self.objective(held), self.cost[free], self.upper[free], matrix[rows], limit)


def formulate(problem: Problem) -> Program:
    n, links, most = len(problem), len(problem.source), problem.most
    each = sparse.eye_array(n, format="csr")
    cells, any_count, one = (
        sparse.kron(each, row[None], "csr")
        for row in (np.arange(1.0, most + 1), np.ones(most), np.eye(most)[0])
    )
    arriving, leaving = (
        sparse.csr_array((np.ones(links), (end, np.arange(links))), shape=(n, links))
        for end in (problem.target, problem.source)
    )
    mothers, always = each[problem.can_divide], each[: n * problem.least]
    rows = [
        ([-cells, None, arriving, arriving], 0),  # a ≥ 0
        ([-cells, -each, leaving, leaving], 0),  # v ≥ 0
        ([any_count, None, None, None], 1),
        ([-always @ any_count, None, None, None], -1),
        ([-mothers @ one, mothers, None, None], 0),  # a mother is alone
        ([None, 2 * mothers, -mothers @ leaving, -mothers @ leaving], 0),  # and has two daughters
    ]
    matrix = sparse.block_array([blocks for blocks, _ in rows], format="csc")
    matrix.eliminate_zeros()
    heights = [n, n, n, always.shape[0], mothers.shape[0], mothers.shape[0]]
    cost = np.concatenate(
        [
            (problem.count[:, 1:] - problem.count[:, :1]).ravel(),
            problem.division[:, 1] - problem.division[:, 0],
            problem.move - problem.idle,
            problem.move,
        ]
    )
    return Program(
        float(problem.count[:, 0].sum() + problem.division[:, 0].sum() + problem.idle.sum()),
        cost - np.append(problem.appear, problem.vanish) @ matrix[: 2 * n],
        np.concatenate([np.ones(n * most), problem.can_divide, np.ones(links), np.full(links, most - 1)]),
        matrix,
        np.repeat([float(limit) for _, limit in rows], heights),
    )


def owners(problem: Problem) -> np.ndarray:
    """Shape (2, columns): the detections that a column concerns. Only a transition's two differ."""
    every = np.arange(len(problem))
    alone = np.append(every.repeat(problem.most), every)
    return np.stack([np.concatenate([alone, end, end]) for end in (problem.source, problem.target)])


def as_values(problem: Problem, flow: Flow) -> np.ndarray:
    indicators = flow.count[:, None] == np.arange(1, problem.most + 1)
    parts = [indicators.ravel(), flow.divides, flow.moved > 0, (flow.moved - 1).clip(min=0)]
    return np.concatenate(parts).astype(float)


def as_flow(problem: Problem, values: np.ndarray) -> Flow:
    """Fractional values are rounded, and then made valid."""
    n, most = len(problem), problem.most
    indicators, divides, moved = np.split(values, [n * most, n * most + n])
    wanted = indicators.reshape(n, most) @ np.arange(1, most + 1), divides, moved.reshape(2, -1).sum(0)
    return problem.conserved(Flow(*(np.floor(part + 0.5 + TOLERANCE).astype(int) for part in wanted)))

"""A `Problem` as an integer linear program.

Its columns are: for each detection an indicator per count from 1 to m; each detection's d, a and v; each
transition's first cell; and each transition's further cells.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from jointtrack.conservation.problem import Flow, Problem

TOLERANCE = 1e-5


@dataclass(frozen=True)
class Program:
    """Minimise offset + cost · values, with low ≤ matrix @ values ≤ high and 0 ≤ values ≤ upper."""

    offset: float
    cost: np.ndarray
    upper: np.ndarray
    matrix: sparse.csc_array
    low: np.ndarray
    high: np.ndarray

    def around(self, values: np.ndarray, free: np.ndarray) -> "Program":
        """The program of the columns `free`, with all others held at their values."""
        held, matrix = values.copy(), self.matrix[:, free]
        held[free] = 0
        rows, taken = np.unique(matrix.indices), self.matrix @ held
        offset, limits = self.offset + self.cost @ held, ((self.low - taken)[rows], (self.high - taken)[rows])
        return Program(offset, self.cost[free], self.upper[free], matrix[rows], *limits)


def formulate(problem: Problem) -> Program:
    n, links, most = len(problem), len(problem.source), problem.most
    each = sparse.eye_array(n, format="csr")
    cells, any_count, single = (
        sparse.kron(each, row[None], "csr")
        for row in (np.arange(1.0, most + 1), np.ones(most), np.eye(most)[0])
    )
    arriving, leaving = (
        sparse.csr_array((np.ones(links), (end, np.arange(links))), shape=(n, links))
        for end in (problem.target, problem.source)
    )
    mothers = each[problem.can_divide]
    blocks, low, high = zip(
        ([-cells, None, each, None, arriving, arriving], 0, 0),  # a + Σ f = x
        ([-cells, -each, None, each, leaving, leaving], 0, 0),  # v + Σ f = x + d
        ([any_count, None, None, None, None, None], problem.least, 1),
        ([-mothers @ single, mothers, None, None, None, None], -np.inf, 0),  # a mother is alone
        ([-mothers @ cells, mothers, None, mothers, None, None], -np.inf, 0),  # and no daughter vanishes
        strict=True,
    )
    matrix, heights = sparse.block_array(blocks, format="csc"), [n] * 3 + [mothers.shape[0]] * 2
    matrix.eliminate_zeros()
    cost, upper = zip(
        ((problem.count[:, 1:] - problem.count[:, :1]).ravel(), 1),
        (problem.division[:, 1] - problem.division[:, 0], problem.can_divide),
        (problem.appear, most),
        (problem.vanish, most),
        (problem.move - problem.idle, 1),
        (problem.move, most - 1),
        strict=True,
    )
    return Program(
        float(problem.count[:, 0].sum() + problem.division[:, 0].sum() + problem.idle.sum()),
        np.concatenate(cost, dtype=float),
        np.concatenate([np.zeros(len(part)) + limit for part, limit in zip(cost, upper, strict=True)]),
        matrix,
        *(np.repeat(np.array(limits, float), heights) for limits in (low, high)),
    )


def owners(problem: Problem) -> np.ndarray:
    """Shape (2, columns): the detections that a column concerns. Only a transition's two differ."""
    every = np.arange(len(problem))
    alone = np.append(every.repeat(problem.most), np.tile(every, 3))
    return np.stack([np.concatenate([alone, end, end]) for end in (problem.source, problem.target)])


def as_values(problem: Problem, flow: Flow) -> np.ndarray:
    indicators = flow.count[:, None] == np.arange(1, problem.most + 1)
    moved = flow.moved > 0, (flow.moved - 1).clip(min=0)
    return np.concatenate([indicators.ravel(), flow.divides, *problem.ends(flow), *moved], dtype=float)


def as_flow(problem: Problem, values: np.ndarray) -> Flow:
    """Fractional values are rounded, and then made valid."""
    n, most = len(problem), problem.most
    indicators, divides, _, moved = np.split(values, np.cumsum([n * most, n, 2 * n]))
    wanted = indicators.reshape(n, most) @ np.arange(1, most + 1), divides, moved.reshape(2, -1).sum(0)
    return problem.conserved(Flow(*(np.floor(part + 0.5 + TOLERANCE).astype(int) for part in wanted)))

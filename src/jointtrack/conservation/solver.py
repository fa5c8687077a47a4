"""Minimising the energy, with a valid flow in hand at every moment.

The graph is split into parts that no transition joins. The linear relaxation of each gives a lower bound, and
is nearly whole. Small integer programs mend the places where it is not. Only if a gap is left does HiGHS
branch on whole parts.
"""

import time
from dataclasses import dataclass

import numpy as np

from jointtrack.conservation.highs import Highs
from jointtrack.conservation.problem import Flow, Problem, separate
from jointtrack.conservation.program import TOLERANCE, as_flow, as_values, formulate, owners

_PART, _PATCH = 2000, 300  # detections that are worth a call of HiGHS
_HOPS = 2  # how far a patch reaches from a fractional value


@dataclass(frozen=True)
class Solution:
    """
    Attributes:
        bound: No flow has a lower energy.
        status: `solved` to the gap that was asked for, or why not: `deadline`, `interrupted` or `failed`.
    """

    flow: Flow
    energy: float
    bound: float
    status: str

    @property
    def gap(self) -> float:
        """The share of the energy that a better flow could save at most."""
        return (self.energy - self.bound) / max(abs(self.energy), TOLERANCE)


class _Part:
    def __init__(self, whole: Problem, detections: np.ndarray) -> None:
        self.detections, self.links = detections, np.flatnonzero(np.isin(whole.source, detections))
        self.problem = whole.select(detections, self.links)
        self.flow, self.bound = self.problem.greedy(), self.problem.floor()
        self.fractional = np.zeros(0, int)

    @property
    def slack(self) -> float:
        return max(self.problem.energy(self.flow) - self.bound, 0)

    def _offer(self, values: np.ndarray) -> None:
        self.flow = min(self.flow, as_flow(self.problem, values), key=self.problem.energy)

    def relax(self, highs: Highs, deadline: float, _: float) -> None:
        self.program = formulate(self.problem)
        for values, bound in highs.answers(self.program, deadline):
            if values is not None:
                self._offer(values)
                self.fractional = np.flatnonzero(np.abs(values - np.rint(values)) > TOLERANCE)
            self.bound = max(self.bound, bound)

    def mend(self, highs: Highs, deadline: float, _: float) -> None:
        ends, neighbours = owners(self.problem), self.problem.neighbours()
        is_near = np.isin(np.arange(len(self.problem)), ends[:, self.fractional])
        for _ in range(_HOPS):
            is_near |= neighbours @ is_near
        near = np.flatnonzero(is_near)
        for patch in separate(neighbours[near][:, near], _PATCH):
            free = np.flatnonzero(np.isin(ends, near[patch]).all(axis=0))
            values = as_values(self.problem, self.flow)
            for found, _ in highs.answers(self.program.around(values, free), deadline, values[free], 0.5):
                if found is not None:
                    values[free] = found
                    self._offer(values)

    def branch(self, highs: Highs, deadline: float, excess: float) -> None:
        start, slack = as_values(self.problem, self.flow), max(self.slack - excess, 0)
        for values, bound in highs.answers(self.program, deadline, start, slack):
            if values is not None:
                self._offer(values)
            self.bound = max(self.bound, bound)


def solve(problem: Problem, highs: Highs, gap: float = 0, deadline: float = np.inf) -> Solution:
    """Stop at this `Solution.gap`, at the deadline on `time.monotonic`, or on Ctrl-C."""
    pruned, links = problem.pruned()
    parts = [_Part(pruned, detections) for detections in separate(pruned.neighbours(), _PART)]

    def best(status: str) -> Solution:
        flow = Flow(*np.zeros((2, len(problem)), int), np.zeros(len(problem.source), int))
        for part in parts:
            flow.count[part.detections], flow.divides[part.detections] = part.flow.count, part.flow.divides
            flow.moved[links[part.links]] = part.flow.moved
        energy = problem.energy(flow)
        return Solution(flow, energy, energy - sum(part.slack for part in parts), status)

    def excess() -> float:
        solution = best("")
        return solution.energy - solution.bound - max(gap * abs(solution.energy), TOLERANCE)

    try:
        for part in parts:
            part.relax(highs, deadline, 0)
        for step in (_Part.mend, _Part.branch):
            for part in sorted(parts, key=lambda part: -part.slack):
                if (over := excess()) > 0:
                    step(part, highs, deadline, 1.1 * over)
    except KeyboardInterrupt:
        return best("interrupted")
    except TimeoutError:
        return best("deadline")
    except ChildProcessError:
        return best("failed")
    is_late = time.monotonic() > deadline - 1 or np.isfinite(deadline)
    return best("solved" if excess() <= TOLERANCE * len(parts) else "deadline" if is_late else "failed")

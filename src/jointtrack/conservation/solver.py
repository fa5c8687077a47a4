"""Minimising the energy, with a valid flow in hand at every moment.

The graph is split into parts that no transition joins. The linear relaxation of each gives a lower bound, and
is nearly whole. Small integer programs mend the places where it is not. Only if a gap is left does HiGHS
branch on whole parts.
"""

from dataclasses import dataclass

import numpy as np

from jointtrack.conservation.highs import Highs
from jointtrack.conservation.problem import Flow, Problem, separate
from jointtrack.conservation.program import TOLERANCE, as_flow, as_values, formulate, owners
from jointtrack.core.progress import progress
from jointtrack.detect.candidates import incidence

_PART, _PATCH = 2000, 300  # detections that are worth a call of HiGHS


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
    def __init__(self, whole: Problem, detections: np.ndarray, links: np.ndarray) -> None:
        self.detections, self.links, self.problem = detections, links, whole.select(detections, links)
        self.flow, self.bound = self.problem.greedy(), self.problem.floor()
        self.energy, self.fractional = self.problem.energy(self.flow), np.zeros(0, int)

    @property
    def slack(self) -> float:
        return max(self.energy - self.bound, 0)

    def _offer(self, values: np.ndarray) -> None:
        flow = as_flow(self.problem, values)
        if (energy := self.problem.energy(flow)) < self.energy:
            self.flow, self.energy = flow, energy

    def relax(self, highs: Highs, deadline: float) -> None:
        self.program = formulate(self.problem)
        for values, bound in highs.answers(self.program, deadline):
            if values is not None:
                self._offer(values)
                self.fractional = np.flatnonzero(np.abs(values - np.rint(values)) > TOLERANCE)
            self.bound = max(self.bound, bound)

    def mend(self, highs: Highs, deadline: float) -> None:
        """Solve again around each fractional value, with all else held."""
        ends, neighbours = owners(self.problem), self.problem.neighbours()
        is_fractional = np.isin(np.arange(len(self.problem)), ends[:, self.fractional])
        near = np.flatnonzero(is_fractional | neighbours @ is_fractional)
        for patch in separate(neighbours[near][:, near], _PATCH):
            free = np.flatnonzero(np.isin(ends, near[patch]).all(axis=0))
            values = as_values(self.problem, self.flow)
            for found, _ in highs.answers(self.program.around(values, free), deadline, values[free]):
                if found is not None:
                    values[free] = found
                    self._offer(values)

    def branch(self, highs: Highs, deadline: float, excess: float) -> None:
        start, slack = as_values(self.problem, self.flow), max(self.slack - excess, 0)
        for values, bound in highs.answers(self.program, deadline, start, slack):
            if values is not None:
                self._offer(values)
            self.bound = max(self.bound, bound)


def _parts(problem: Problem) -> list[_Part]:
    every = np.arange(len(problem.source))
    leaving = incidence(problem.source, every, (len(problem), len(every)))
    return [_Part(problem, nodes, leaving[nodes].indices) for nodes in separate(problem.neighbours(), _PART)]


def solve(problem: Problem, highs: Highs, gap: float = 0, deadline: float = np.inf) -> Solution:
    """Stop at this `Solution.gap`, at the deadline on `time.monotonic`, or on Ctrl-C."""
    try:
        pruned, links = problem.pruned()
        parts, idle = _parts(pruned), problem.idle.sum() - pruned.idle.sum()
    except KeyboardInterrupt:
        return Solution(first := problem.greedy(), problem.energy(first), problem.floor(), "interrupted")

    def best(status: str) -> Solution:
        flow = Flow(*(np.zeros(n, int) for n in (len(problem), len(problem), len(problem.source))))
        for part in parts:
            flow.count[part.detections], flow.divides[part.detections] = part.flow.count, part.flow.divides
            flow.moved[links[part.links]] = part.flow.moved
        energy = problem.energy(flow)
        return Solution(flow, energy, energy - sum(part.slack for part in parts), status)

    def excess() -> float:
        """The slack beyond what the gap allows. That is measured on the bound, which never falls."""
        bound = max(idle + sum(part.bound for part in parts), TOLERANCE)
        return sum(part.slack - TOLERANCE for part in parts) - gap * bound

    try:
        for part in progress(parts, "relax"):
            part.relax(highs, deadline)
        for part in progress(sorted(parts, key=lambda part: -part.slack), "mend"):
            if excess() > 0:
                part.mend(highs, deadline)
        for part in progress(sorted(parts, key=lambda part: -part.slack), "branch"):
            if (over := excess()) > 0:
                part.branch(highs, deadline, over + TOLERANCE)
    except KeyboardInterrupt:
        return best("interrupted")
    except TimeoutError:
        return best("deadline")
    except ChildProcessError:
        return best("failed")
    return best("failed" if excess() > 0 else "solved")

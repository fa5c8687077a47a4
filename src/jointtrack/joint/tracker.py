"""The joint tracker: search for the mode with the detector's help, sample around it, and decode."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge, MinLen

from jointtrack.core.lineage import Lineage
from jointtrack.detect.candidates import Candidates, Origin
from jointtrack.detect.propose import propose
from jointtrack.joint.decode import Marginals, marginals, risk
from jointtrack.joint.feedback import requests
from jointtrack.joint.graph import Graph
from jointtrack.joint.neighbours import Limits
from jointtrack.joint.potentials import Potentials
from jointtrack.joint.problem import NONE, SOURCE, Problem, State, arrivals
from jointtrack.joint.sampler.chain import Chain, Sites
from jointtrack.joint.sampler.records import Rule

_ROOM = 8

Temperatures = Annotated[list[Annotated[float, Ge(0)]], MinLen(1)]


@dataclass(frozen=True)
class TrackerSettings:
    """See conf/tracker/joint.yaml."""

    name: Literal["joint"]
    links: Annotated[int, Ge(1)]
    gap_links: Annotated[int, Ge(1)]
    divisions: Annotated[int, Ge(0)]
    sites: Sites
    cooling: Temperatures
    feedback_rounds: Annotated[int, Ge(0)]
    feedback_frames: Annotated[int, Ge(1)]
    feedback_cooling: Temperatures
    samples: Annotated[int, Ge(0)]

    def limits(self, max_step: float, max_gap: int, divisions: bool = True) -> Limits:
        return Limits(max_step, max_gap, self.links, self.gap_links, self.divisions if divisions else 0)


@dataclass(frozen=True)
class Solution:
    """A lineage whose nodes are the candidates in `cells`, labelled from 1 in each frame."""

    cells: np.ndarray
    lineage: Lineage
    columns: dict[str, np.ndarray]


class JointTracker:
    """Without `feedback`, the detector's first choice of cells is kept and only linked."""

    def __init__(
        self,
        candidates: Candidates,
        potentials: Potentials,
        limits: Limits,
        settings: TrackerSettings,
        feedback: bool,
        seed: int,
    ) -> None:
        if not feedback:
            candidates.keep_first_choice()
        self.candidates, self.settings, self.feedback = candidates, settings, feedback
        self.rng = np.random.default_rng(seed)
        # A link changes only while both its ends are in one site, so sites must be much larger than links.
        frames, tile = _ROOM * (limits.max_gap + 1), _ROOM * limits.max_step
        self.sites = replace(
            settings.sites, frames=max(settings.sites.frames, frames), tile=max(settings.sites.tile, tile)
        )
        self.graph = Graph(candidates, potentials, limits)
        self.problem = self.graph.update()

    def chain(self, problem: Problem, start: State, keep_cells: bool = False) -> Chain:
        clamped = problem.empty_state()
        clamped.cells[:] = keep_cells or not self.feedback
        return Chain(problem, start, self.sites, self.rng, self.candidates.launcher, clamped)

    def first_choice(self, problem: Problem) -> State:
        """The detector's own cells, linked."""
        start = State(self.candidates.origin == Origin.FIRST_CHOICE, problem.empty_state().transitions)
        chain = self.chain(problem, start, keep_cells=True)
        for _ in range(2):  # the second sweep links across the edges of the first one's sites
            chain.sweep(Rule.PROPORTIONAL, 0)
        return chain.state

    def cool(self, problem: Problem, start: State, temperatures: list[float]) -> State:
        """Sweeps of Algorithm 1."""
        chain = self.chain(problem, start)
        for temperature in temperatures:
            chain.sweep(Rule.PRESELECTED, temperature)
        return chain.state

    def find_mode(self) -> State:
        settings = self.settings
        state = self.cool(self.problem, self.first_choice(self.problem), settings.cooling)
        asked = np.zeros(0, int)
        for _ in range(settings.feedback_rounds if self.feedback else 0):
            wanted = requests(self.candidates, self.problem, state, settings.feedback_frames, asked)
            asked = np.append(asked, wanted.cuts.cell)
            propose(self.candidates, wanted)
            self.problem = self.graph.update()
            state = state.grown(len(self.problem.frame), len(self.problem.transitions))
            state = self.cool(self.problem, state, settings.feedback_cooling)
        return state

    def decode(self, mode: State) -> Solution:
        """The lineage of least Bayes risk, given the mode and samples drawn from there."""
        chain, samples = self.chain(self.problem, mode), [mode]
        for _ in range(self.settings.samples):
            chain.sweep(Rule.EXACT, 1)
            samples.append(chain.state)
        chances = self.marginals(samples)
        return self.solution(self.cool(risk(self.problem, chances), mode, [0, 0]), chances)

    def marginals(self, samples: list[State]) -> Marginals:
        return marginals(self.problem, self.candidates.sums["core"], samples)

    def solution(self, state: State, chances: Marginals) -> Solution:
        problem, cells = self.problem, np.flatnonzero(state.cells)
        cells = cells[np.argsort(problem.frame[cells], kind="stable")]
        node = np.full(len(problem.frame), NONE)
        node[cells] = np.arange(len(cells))
        active = problem.transitions[state.transitions]
        row, target = arrivals(active)
        predecessor, p_link = np.full(len(cells), NONE), np.full(len(cells), np.nan)
        predecessor[node[target]] = node[active[row, SOURCE]]
        p_link[node[target]] = chances.descends[state.transitions][active[:, 1:] != NONE]
        frame = problem.frame[cells]
        lineage = Lineage(frame, np.arange(len(cells)) - np.searchsorted(frame, frame) + 1, predecessor)
        columns = {"p_object": chances.cell[cells], "p_link": p_link, "p_division": chances.divides[cells]}
        return Solution(cells, lineage, columns)

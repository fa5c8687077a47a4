"""The joint tracker: search for the mode with the detector's help, sample around it, and decode."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge, MinLen

from jointtrack.core.fragments import without_fragments
from jointtrack.core.lineage import Lineage
from jointtrack.core.progress import progress
from jointtrack.core.sample import Sample
from jointtrack.detect.candidates import Candidates, Origin
from jointtrack.detect.propose import Requests
from jointtrack.joint.confidence import gather_clues
from jointtrack.joint.decode import Dispute, Marginals, marginals, risk
from jointtrack.joint.features import Appearance
from jointtrack.joint.feedback import Doubts, Reach, doubts
from jointtrack.joint.graph import Graph, unlinked
from jointtrack.joint.neighbours import Limits
from jointtrack.joint.potentials import ALONE, Potentials
from jointtrack.joint.problem import NONE, SECOND, SOURCE, Problem, State, arrivals
from jointtrack.joint.sampler.chain import Chain, Sites
from jointtrack.joint.sampler.records import Rule

_ROOM = 8
_DEAREST_CUT = 6.0  # no break in a track makes up for more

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
    doubt: Annotated[float, Ge(0)]
    hopeless: float
    feedback_rounds: Annotated[int, Ge(0)]
    feedback_frames: Annotated[int, Ge(1)]
    parting_frames: Annotated[int, Ge(0)]
    search_frames: Annotated[int, Ge(0)]
    feedback_cooling: Temperatures
    samples: Annotated[int, Ge(0)]
    moves: list[str] = field(default_factory=list)

    def limits(self, max_step: float, max_gap: int, divisions: bool = True) -> Limits:
        return Limits(max_step, max_gap, self.links, self.gap_links, self.divisions if divisions else 0)


@dataclass(frozen=True)
class Solution:
    """A lineage whose nodes are the candidates in `cells`, and what `gather_clues` says of each."""

    cells: np.ndarray
    lineage: Lineage
    clues: dict[str, np.ndarray]
    samples: Callable[[], list[Sample]] = list


def choose_alone(candidates: Candidates, potentials: Potentials, sites: Sites) -> np.ndarray:
    """The best cells of each frame by itself: by the term for that if there is one, or else by (5.13)."""
    chosen = candidates.origin == Origin.FIRST_CHOICE
    if ALONE not in potentials.terms:
        return np.flatnonzero(chosen)
    appearance = Appearance(candidates)
    problem = unlinked(appearance, potentials.alone(appearance, np.arange(len(candidates))))
    start, whole_frames = replace(problem.empty_state(), cells=chosen), replace(sites, tile=1e9)
    chain = Chain(problem, start, whole_frames, np.random.default_rng(0), candidates.launcher)
    for _ in range(3):
        chain.sweep(Rule.PRESELECTED, 0)
    return np.flatnonzero(chain.state.cells)


class JointTracker:
    """Without a way to `ask` the detector, the candidates are all cells, and are only linked."""

    def __init__(
        self,
        graph: Graph,
        settings: TrackerSettings,
        seed: int,
        ask: Callable[[Candidates, Requests], None] | None,
    ) -> None:
        self.graph, self.candidates, self.settings, self.ask = graph, graph.candidates, settings, ask
        self.rng = np.random.default_rng(seed)
        # A link changes only while both its ends are in one site, so sites must be much larger than links.
        frames, tile = _ROOM * (graph.limits.max_gap + 1), _ROOM * graph.limits.max_step
        self.sites = replace(
            settings.sites, frames=max(settings.sites.frames, frames), tile=max(settings.sites.tile, tile)
        )
        self.problem = graph.update()

    def chain(self, problem: Problem, start: State) -> Chain:
        clamped = replace(problem.empty_state(), cells=np.full(len(problem.frame), self.ask is None))
        launcher, moves = self.candidates.launcher, self.settings.moves
        return Chain(problem, start, self.sites, self.rng, launcher, clamped, moves=moves)

    def _posed(self, problem: Problem) -> Problem:
        """The problem to solve, given the graph's."""
        return problem

    def _held(self, problem: Problem) -> State:
        """What the search leaves alone."""
        return replace(problem.empty_state(), cells=self.graph.hopeless | (self.ask is None))

    def _keeps_source(self) -> np.ndarray:
        """Whether each candidate's predecessor is beyond doubt."""
        return np.zeros(len(self.candidates), bool)

    def first_choice(self, problem: Problem) -> Chain:
        """The detector's own cells, linked."""
        nothing = problem.empty_state()
        is_chosen = (self.candidates.origin == Origin.FIRST_CHOICE) & ~self.graph.hopeless
        chain = self.chain(problem, replace(nothing, cells=is_chosen))
        # Divisions come later, or each mother would take her neighbour's successor while that is free.
        chain.clamp(State(~nothing.cells, problem.transitions[:, SECOND] != NONE))
        chain.sweep(Rule.PROPORTIONAL, 0)
        chain.sweep(Rule.PROPORTIONAL, 0, ~chain.is_seen)  # links across the edges of the first sweep's sites
        chain.clamp(self._held(problem))
        return chain

    def cool(self, chain: Chain, temperatures: list[float]) -> Chain:
        """Sweeps of Algorithm 1, over the pieces at which a move has a chance."""
        for temperature in progress(temperatures, "sweeps"):
            margin = self.settings.doubt * (1 + temperature) / 2
            chain.sweep(Rule.PRESELECTED, temperature, chain.in_doubt(margin))
        return chain

    def doubts(self, state: State, asked: np.ndarray) -> Doubts:
        settings = self.settings
        parting = settings.parting_frames if "parting" in self.graph.potentials.terms else 0
        reach = Reach(settings.feedback_frames, parting, settings.search_frames)
        return doubts(self.graph.appearance, self.problem, state, reach, asked)

    def _prices(self, found: Doubts) -> np.ndarray:
        """Of cutting each candidate."""
        price = np.zeros(len(self.candidates))
        for kind, grounds in found.by_kind().items():
            price[grounds[:, 0]] = self.graph.potentials.price(kind, self.graph.appearance, grounds)
        return price

    def find_mode(self) -> Chain:
        chain, asked = self.cool(self.first_choice(self.problem), self.settings.cooling), np.zeros(0, int)
        for _ in progress(range(self.settings.feedback_rounds), "feedback"):
            if self.ask is None:
                break
            earlier, state = chain, chain.state
            found = self.doubts(state, asked)
            price, asked = self._prices(found), np.append(asked, found.grounds[:, 0])
            requests = found.requests.with_cuts(price[found.grounds[:, 0]] < _DEAREST_CUT)
            rules = self.graph.potentials.settings
            self.ask(self.candidates, replace(requests, rejoin=rules.rejoin, at_edge=rules.at_edge))
            self.problem = problem = self._posed(self.graph.update(price))
            chain = self.chain(problem, state.grown(len(problem.frame), len(problem.transitions)))
            chain.clamp(self._held(problem))
            chain.inherit(earlier)
            self.cool(chain, self.settings.feedback_cooling)
        return chain

    def decode(self, chain: Chain) -> Solution:
        """The lineage of least Bayes risk, given the chain's state and samples drawn from there."""
        # Which pieces get a step must not depend on the samples, or their frequencies would be biased.
        samples, slack, among = [chain.state], chain.slack, chain.in_doubt(self.settings.doubt)
        for _ in progress(range(self.settings.samples), "sweeps"):
            chain.sweep(Rule.EXACT, 1, among)
            samples.append(chain.state)
        solution = self.solution(*self.decide(samples), slack)
        return replace(solution, samples=lambda: [self._sample(state) for state in samples])

    def decide(self, samples: list[State]) -> tuple[State, Marginals]:
        dispute = Dispute.among(self.problem, samples)
        part, parts = dispute.of_problem(self.problem), [dispute.of_state(sample) for sample in samples]
        chances = marginals(part, self.candidates.core[dispute.cells], parts)
        chain, disputed = self.chain(risk(part, chances), parts[0]), np.zeros(len(part.places), bool)
        disputed[part.members.indices] = True
        for _ in range(2):
            chain.sweep(Rule.PRESELECTED, 0, disputed)
        return dispute.settled(self.problem, samples[0], chain.state, chances)

    def solution(self, state: State, chances: Marginals, slack: np.ndarray) -> Solution:
        cells, lineage = self._lineage(state)
        clues = gather_clues(self.graph, state, cells, lineage, chances, slack)
        return Solution(cells, lineage, clues | {"only_linked": np.full(len(cells), self.ask is None)})

    def _sample(self, state: State) -> Sample:
        (cells, lineage), found = self._lineage(state), self.candidates
        size = found.count[cells] * found.spacing.prod()
        return Sample.of(lineage, found.position[cells, -found.ndim :], size, found.covariance[cells])

    def _lineage(self, state: State) -> tuple[np.ndarray, Lineage]:
        """The cells that are on, in frame order, and their lineage."""
        problem, cells = self.problem, np.flatnonzero(state.cells)
        cells = cells[np.argsort(problem.frame[cells], kind="stable")]
        node = np.full(len(problem.frame), NONE)
        node[cells] = np.arange(len(cells))
        active = problem.transitions[state.transitions]
        row, target = arrivals(active)
        predecessor, frame = np.full(len(cells), NONE), problem.frame[cells]
        predecessor[node[target]] = node[active[row, SOURCE]]
        lineage = Lineage(frame, np.arange(len(cells)) - np.searchsorted(frame, frame) + 1, predecessor)
        found, to_edge = self.candidates, self.graph.appearance.inland[cells, 1]
        measured = problem.position[cells], found.count[cells], to_edge, found.shape[0]
        return cells, without_fragments(lineage, *measured, self._keeps_source()[cells])

"""A Markov chain over the states of a problem."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Ge
from scipy import sparse

from jointtrack.joint.problem import MOTION_TERMS, NONE, SOURCE, Problem, State, arrivals
from jointtrack.joint.sampler.records import CELL, ENTRY, PIECE, TRANSITION, WALKER, Move, Rule, Tables
from jointtrack.joint.sampler.sweep import set_sites, sweep
from jointtrack.sampling.kernel import Launcher
from jointtrack.sampling.schedule import assign_sites

_SURVEY_TEMPERATURE = 0.5  # so that proposals which cost over about 18 are not written down


@dataclass(frozen=True)
class Sites:
    """A site is `frames` long and `tile` cell diameters wide; no move is longer than `longest_run` frames."""

    frames: Annotated[int, Ge(2)]
    tile: Annotated[float, Ge(1)]
    longest_run: Annotated[int, Ge(1)]


@dataclass(frozen=True)
class Survey:
    """The proposals that the sampler has in one state, NoChange aside.

    Attributes:
        changes: Proposals × (cells, transitions, motion terms): what each would add to the state.
        anchor: The piece at which each is made. Proposals at one anchor form a step, and are adjacent.
    """

    changes: sparse.csr_array
    anchor: np.ndarray


def _tables(problem: Problem, state: State, clamped: State) -> list[np.ndarray]:
    cells, pieces = np.zeros(len(problem.frame), CELL), np.zeros(len(problem.places), PIECE)
    transitions = np.zeros(len(problem.transitions), TRANSITION)
    transitions["source"], transitions["first"], transitions["second"] = problem.transitions.T
    transitions["energy"], transitions["clamped"] = problem.transition_energy, clamped.transitions
    cells["frame"], cells["position"], cells["size"] = problem.frame, problem.position, problem.size
    cells["energy"], cells["clamped"], cells["on"] = problem.cell_energy, clamped.cells, state.cells

    members = problem.members.tocoo()
    on = np.flatnonzero(state.transitions)
    row, target = arrivals(problem.transitions[on])
    cells["into"], cells["out"], pieces["owner"] = NONE, NONE, NONE
    cells["into"][target], cells["out"][problem.transitions[on, SOURCE]] = on[row], on
    pieces["owner"][members.col[state.cells[members.row]]] = members.row[state.cells[members.row]]

    cheapest = np.argsort(problem.transition_energy, kind="stable")
    row, target = arrivals(problem.transitions[cheapest])
    covers = np.argsort(problem.cell_energy[members.row], kind="stable")
    lists, filled = [], 0
    for span, holder, item in [
        (cells["pieces"], members.row, members.col),
        (pieces["covers"], members.col[covers], members.row[covers]),
        (cells["outgoing"], problem.transitions[cheapest, SOURCE], cheapest),
        (cells["incoming"], target, cheapest[row]),
    ]:
        lists.append(item[np.argsort(holder, kind="stable")])
        span[:] = filled + _spans(holder, len(span))
        filled += len(item)
    return [cells, transitions, pieces, np.concatenate(lists, dtype=np.int32), np.zeros(0, ENTRY)]


def _spans(holder: np.ndarray, count: int) -> np.ndarray:
    sizes = np.bincount(holder, minlength=count)
    return np.stack([sizes.cumsum() - sizes, sizes.cumsum()], axis=1)


class Chain:
    """Starts from a feasible state. Clamped variables, and cells outside `frames`, stay as they start.

    Attributes:
        energy: Of the present state, kept up to date from the moves.
        accepted: How often each `Move` has been made.
    """

    def __init__(
        self,
        problem: Problem,
        start: State,
        sites: Sites,
        rng: np.random.Generator,
        launcher: Launcher,
        clamped: State | None = None,
        frames: range | None = None,
    ) -> None:
        self.problem, self.sites, self.rng, self.launcher = problem, sites, rng, launcher
        self.energy = problem.energy(start)
        self.accepted = np.zeros(len(Move), np.int64)
        self._tables = Tables(*map(launcher.put, _tables(problem, start, clamped or problem.empty_state())))
        frame = problem.places[:, 0]
        self._in_window = frame >= 0 if frames is None else (frame >= frames.start) & (frame < frames.stop)

    @property
    def state(self) -> State:
        cells = self.launcher.get(self._tables.cells)
        transitions = np.zeros(len(self.problem.transitions), bool)
        transitions[cells["out"][cells["out"] != NONE]] = True
        return State(cells["on"].copy(), transitions)

    def sweep(self, rule: Rule, temperature: float) -> None:
        """A step at every piece. At temperature 0, Algorithm 1 only descends."""
        walkers = self._walk(self._tables, *self._lay_out(rule, temperature))
        self.energy += walkers["total_change"].sum()
        self.accepted += walkers["accepted"].sum(axis=0)

    def survey(self) -> Survey:
        walkers, anchors = self._lay_out(Rule.SURVEY, _SURVEY_TEMPERATURE)
        needed = self._walk(self._tables, walkers.copy(), anchors)["logged"]  # the empty log only counts
        walkers["logged"] = needed.cumsum() - needed
        tables = self._tables._replace(log=self.launcher.put(np.zeros(needed.sum(), ENTRY)))
        self._walk(tables, walkers, anchors)
        log = self.launcher.get(tables.log)
        starts = np.flatnonzero(np.diff(log["anchor"], prepend=NONE) | np.diff(log["proposal"], prepend=NONE))
        variables = len(self.problem.frame) + len(self.problem.transitions) + MOTION_TERMS
        entries = (log["change"].copy(), log["variable"].copy(), np.append(starts, len(log)))
        return Survey(sparse.csr_array(entries, shape=(len(starts), variables)), log["anchor"][starts])

    def _lay_out(self, rule: Rule, temperature: float) -> tuple[np.ndarray, np.ndarray]:
        """A walker for each site of a freshly shifted grid, and the pieces in the order of their visits."""
        places = self.problem.places
        site = assign_sites(places, np.array([self.sites.frames, *[self.sites.tile] * 3]), self.rng)
        site[~self._in_window] = NONE
        self.launcher.run(set_sites, len(self.problem.frame), self._tables, self.launcher.put(site))
        # In each frame, Algorithm 1 turns to free pieces after the tracks.
        is_late = (self.launcher.get(self._tables.pieces)["owner"] == NONE) & (rule != Rule.EXACT)
        anchors = np.lexsort((2 * places[:, 0] + is_late, site)).astype(np.int32)
        anchors = anchors[site[anchors] != NONE]
        walkers = np.zeros(site.max(initial=NONE) + 1, WALKER)
        walkers["site"], walkers["anchors"] = np.arange(len(walkers)), _spans(site[anchors], len(walkers))
        walkers["rule"], walkers["temperature"] = rule, temperature
        walkers["longest_run"], walkers["motion"] = self.sites.longest_run, self.problem.motion
        return walkers, anchors

    def _walk(self, tables: Tables, walkers: np.ndarray, anchors: np.ndarray) -> np.ndarray:
        put, key = self.launcher.put, self.rng.integers(2**64, dtype=np.uint64)
        on_device = put(walkers)
        self.launcher.run(sweep, len(walkers), tables, on_device, put(anchors), key)
        return self.launcher.get(on_device)

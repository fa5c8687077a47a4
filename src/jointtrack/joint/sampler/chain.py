"""A Markov chain over the states of a problem."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import call
from typing import Annotated

import numpy as np
from annotated_types import Ge
from scipy import sparse

from jointtrack.core.groups import cheapest_first
from jointtrack.core.threads import map_threads
from jointtrack.joint.problem import MOTION_TERMS, NONE, SOURCE, Problem, State, arrivals
from jointtrack.joint.sampler.records import CELL, ENTRY, PIECE, TRANSITION, WALKER, Move, Rule, Tables
from jointtrack.joint.sampler.sweep import set_sites, sweep_with
from jointtrack.sampling.kernel import Launcher
from jointtrack.sampling.schedule import assign_sites

_ELBOW_ROOM = np.array([2, 1.5, 1.5, 1.5])  # frames and cell diameters that most proposals stay within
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


def _lists(holder: np.ndarray, item: np.ndarray, holders: int) -> tuple[np.ndarray, np.ndarray]:
    """The items grouped by holder, each group in the order given, and the span of each group."""
    grouped = sparse.csr_array((item, (holder, np.arange(len(item)))), shape=(holders, len(item)))
    return grouped.data, np.stack([grouped.indptr[:-1], grouped.indptr[1:]], axis=1)


def _tables(problem: Problem, state: State) -> list[np.ndarray]:
    cells, pieces = np.zeros(len(problem.frame), CELL), np.zeros(len(problem.places), PIECE)
    transitions = np.zeros(len(problem.transitions), TRANSITION)
    transitions["source"], transitions["first"], transitions["second"] = problem.transitions.T
    transitions["energy"] = problem.transition_energy
    cells["frame"], cells["position"] = problem.frame, problem.position
    cells["energy"], cells["on"] = problem.cell_energy, state.cells

    members = problem.members.tocoo()
    on = np.flatnonzero(state.transitions)
    row, target = arrivals(problem.transitions[on])
    cells["into"], cells["out"], pieces["owner"] = NONE, NONE, NONE
    cells["into"][target], cells["out"][problem.transitions[on, SOURCE]] = on[row], on
    pieces["owner"][members.col[state.cells[members.row]]] = members.row[state.cells[members.row]]

    cheapest = cheapest_first(problem.transition_energy)
    ends = problem.transitions.take(cheapest, axis=0)

    def incoming() -> tuple[np.ndarray, np.ndarray]:
        row, target = arrivals(ends)
        return _lists(target, cheapest[row], len(cells))

    def covers() -> tuple[np.ndarray, np.ndarray]:
        order = cheapest_first(problem.cell_energy[members.row])
        return _lists(members.col[order], members.row[order], len(pieces))

    makers = [incoming, lambda: _lists(ends[:, SOURCE], cheapest, len(cells)), covers]
    lists, filled = [members.col], len(members.col)
    cells["pieces"] = np.stack([problem.members.indptr[:-1], problem.members.indptr[1:]], axis=1)
    for span, (items, spans) in zip(
        [cells["incoming"], cells["outgoing"], pieces["covers"]], map_threads(call, makers), strict=True
    ):
        lists.append(items)
        span[:] = filled + spans
        filled += len(items)
    profiles = problem.profile.astype(np.float32)
    return [cells, transitions, pieces, profiles, np.concatenate(lists, dtype=np.int32), np.zeros(0, ENTRY)]


class Chain:
    """Starts from a feasible state. Clamped variables, and cells outside `frames`, stay as they start.

    `moves` names further ones, beside those that are built in.

    Attributes:
        energy: Of the present state, kept up to date from the moves.
        accepted: How often each `Move` has been made.
        is_seen: For each piece, whether a step has been taken there with room to move.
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
        moves: Sequence[str] = (),
    ) -> None:
        self.problem, self.sites, self.rng, self.launcher = problem, sites, rng, launcher
        self._sweep = sweep_with(*moves)
        self.energy = problem.energy(start)
        self.accepted = np.zeros(len(Move), np.int64)
        self._tables = Tables(*map(launcher.put, _tables(problem, start)))
        self.clamp(clamped or problem.empty_state())
        self._places = np.ascontiguousarray(problem.places.T, np.float32)
        frame = self._places[0]
        self._in_window = frame >= 0 if frames is None else (frame >= frames.start) & (frame < frames.stop)

    def _write(self, table: str, field: str, values: np.ndarray) -> None:
        records = self.launcher.get(getattr(self._tables, table))
        records[field] = values
        self._tables = self._tables._replace(**{table: self.launcher.put(records)})

    def clamp(self, clamped: State) -> None:
        """Hold these variables, and no others, as they are."""
        self._write("cells", "clamped", clamped.cells)
        self._write("transitions", "clamped", clamped.transitions)
        self.is_seen = np.zeros(len(self.problem.places), bool)

    def inherit(self, earlier: "Chain") -> None:
        """Take over what a chain on an earlier form of the problem knows about unchanged pieces."""
        grown = len(self.problem.places) - len(earlier.problem.places)
        self._write("pieces", "slack", np.pad(earlier.slack, [(0, grown), (0, 0)]))
        self.is_seen = np.pad(earlier.is_seen, (0, grown))
        self.is_seen[self.problem.members[len(earlier.problem.frame) :].indices] = False

    @property
    def state(self) -> State:
        cells = self.launcher.get(self._tables.cells)
        transitions = np.zeros(len(self.problem.transitions) + 1, bool)
        transitions[cells["out"]] = True
        return State(cells["on"].copy(), transitions[:NONE])

    @property
    def slack(self) -> np.ndarray:
        """Shape (pieces, 2): see `PIECE`."""
        return self.launcher.get(self._tables.pieces)["slack"].copy()

    def in_doubt(self, margin: float) -> np.ndarray:
        """The pieces where a proposal may cost less than a margin."""
        return ~self.is_seen | (np.minimum(*self.slack.T) < margin)

    def sweep(self, rule: Rule, temperature: float, among: np.ndarray | None = None) -> None:
        """A step at every piece, or at some. At temperature 0, Algorithm 1 only descends."""
        if among is not None and not among.any():
            return
        walkers, anchors, hemmed = self._lay_out(rule, temperature, among)
        walkers = self._walk(self._tables, walkers, anchors)
        self.is_seen[anchors] = ~hemmed[anchors]
        self.energy += walkers["total_change"].sum()
        self.accepted += walkers["accepted"].sum(axis=0)

    def survey(self) -> Survey:
        walkers, anchors, _ = self._lay_out(Rule.SURVEY, _SURVEY_TEMPERATURE, None)
        needed = self._walk(self._tables, walkers.copy(), anchors)["logged"]  # the empty log only counts
        walkers["logged"] = needed.cumsum() - needed
        tables = self._tables._replace(log=self.launcher.put(np.zeros(needed.sum(), ENTRY)))
        self._walk(tables, walkers, anchors)
        log = self.launcher.get(tables.log)
        starts = np.flatnonzero(np.diff(log["anchor"], prepend=NONE) | np.diff(log["proposal"], prepend=NONE))
        variables = len(self.problem.frame) + len(self.problem.transitions) + MOTION_TERMS
        entries = (log["change"].copy(), log["variable"].copy(), np.append(starts, len(log)))
        return Survey(sparse.csr_array(entries, shape=(len(starts), variables)), log["anchor"][starts])

    def _lay_out(self, rule: Rule, temperature: float, among: np.ndarray | None) -> tuple[np.ndarray, ...]:
        """A walker for each site of a freshly shifted grid, the pieces to visit, and those hemmed in."""
        extent = np.array([self.sites.frames, *[self.sites.tile] * 3])
        site, hemmed = assign_sites(self._places, extent, _ELBOW_ROOM, self.rng)
        site[~self._in_window] = NONE
        self.launcher.run(set_sites, len(self.problem.frame), self._tables, self.launcher.put(site))
        anchors = np.flatnonzero(self._in_window if among is None else self._in_window & among)
        # In each frame, Algorithm 1 turns to free pieces after the tracks.
        is_late = (self.launcher.get(self._tables.pieces)["owner"][anchors] == NONE) & (rule != Rule.EXACT)
        anchors = anchors[cheapest_first(2 * self._places[0, anchors] + is_late)]
        walkers = np.zeros(site.max(initial=NONE) + 1, WALKER)
        anchors, walkers["anchors"] = _lists(site[anchors], anchors.astype(np.int32), len(walkers))
        walkers["site"], walkers["rule"], walkers["temperature"] = np.arange(len(walkers)), rule, temperature
        walkers["longest_run"] = self.sites.longest_run
        walkers["motion"], walkers["reach"] = self.problem.motion, self.problem.reach
        return walkers, anchors, hemmed

    def _walk(self, tables: Tables, walkers: np.ndarray, anchors: np.ndarray) -> np.ndarray:
        put, key = self.launcher.put, self.rng.integers(2**64, dtype=np.uint64)
        on_device = put(walkers)
        self.launcher.run(self._sweep, len(walkers), tables, on_device, put(anchors), key)
        return self.launcher.get(on_device)

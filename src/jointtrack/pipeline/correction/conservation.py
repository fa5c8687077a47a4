"""Solving again with Conservation Tracking. A cell that must stay is a detection of its own, holding one."""

import time
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar

import numpy as np
from pydantic import TypeAdapter

from jointtrack.conservation.cells import predecessors, single_cells
from jointtrack.conservation.detected import grown, labels_of
from jointtrack.conservation.detections import Detections
from jointtrack.conservation.energies import border_share, transition_energies
from jointtrack.conservation.graph import Graph
from jointtrack.conservation.highs import Highs
from jointtrack.conservation.problem import Flow, Problem
from jointtrack.conservation.solver import solve
from jointtrack.core.fragments import without_fragments
from jointtrack.core.geometry import edge_distance
from jointtrack.detect.pieces import COUNT, Pieces
from jointtrack.pipeline.correction.cells import Cells
from jointtrack.pipeline.correction.scope import Scope, Zone
from jointtrack.pipeline.correction.store import Arrays, packed_runs, unpacked_runs
from jointtrack.sampling.kernel import HOST

_PROHIBITIVE = 20  # times the sum of the weights: more than all that one cell can save
_TABLES = ("count", "division", "input_label")


@dataclass(frozen=True)
class Rules:
    """As in conf/tracker/conservation.yaml. Without `refine`, cells are only linked."""

    alpha: float
    d_max: float
    d_border: float
    r_dilate: float
    w_tr: float
    w_div: float
    w_app: float
    w_van: float
    gap: float
    seconds: float
    divisions: bool
    refine: bool
    max_gap: int = 0


def _without_fragments(cells: Cells, zone: Zone) -> Cells:
    position, to_edge = cells.scaled(cells.centroid), edge_distance(cells.centroid, cells.shape)
    is_held = cells.columns["linked"] | ~zone.holds(cells.frame, position)
    measured = position, cells.size, to_edge / cells.diameter, cells.frames
    return replace(cells, predecessor=without_fragments(cells.lineage, *measured, is_held).predecessor)


@dataclass(frozen=True)
class FlowSolver:
    """Piece i + 1 is detection i. `count` and `division` are its weighted energies, as in `Problem`."""

    name: ClassVar[str] = "conservation"

    pieces: Pieces
    count: np.ndarray
    division: np.ndarray
    input_label: np.ndarray
    rules: Rules

    def evidence(self, t: int, shape: tuple[int, ...]) -> np.ndarray:
        return 255 * (labels_of(self.pieces.runs, t, shape) > 0)

    def _free(self, scope: Scope) -> np.ndarray:
        """The detections whose count may change."""
        cells, source = scope.cells, scope.cells.columns["candidate"]
        position = cells.scaled(self.pieces.centroid[1:, -len(cells.shape) :])
        is_free = np.append(scope.admits(self.pieces.frame[1:], position) & self.rules.refine, False)
        taken = np.append(cells.pixels_of(np.flatnonzero(source < 0))[1], cells.flat(scope.empty))
        is_free[source[~scope.is_loose]] = is_free[self.pieces.runs.at(taken) - 1] = False
        return np.flatnonzero(is_free)

    def _problem(self, scope: Scope, free: np.ndarray, units: np.ndarray) -> Problem:
        """Its detections are the free ones, and then these nodes. Pinned links are left out of it."""
        cells, rules, some = scope.cells, self.rules, np.ones(len(free), bool)
        frame = np.append(self.pieces.frame[free + 1], cells.frame[units])
        centroid = np.concatenate(
            [self.pieces.centroid[free + 1, -len(cells.shape) :], cells.centroid[units]]
        )
        position = centroid * cells.spacing + cells.offset[frame]
        graph = Graph.within(Detections(frame, position, np.zeros(len(frame))), rules.d_max)
        to_edge = edge_distance(centroid, cells.shape)
        graph = graph.in_field(to_edge, cells.diameter).bridged(rules.max_gap, cells.diameter, rules.d_max)
        node, is_linked = np.append(np.full(len(free), -1), units), cells.columns["linked"]
        pinned = np.bincount(cells.predecessor[is_linked], minlength=len(cells))[units]
        is_open_in = np.append(some, (scope.is_open_in & ~is_linked)[units])
        is_open_out = np.append(some, scope.is_open_out[units] & (pinned < 1 + rules.divisions))
        is_barred = np.isin(
            node[graph.source] << 32 | node[graph.target], scope.barred[0] << 32 | scope.barred[1]
        )
        is_allowed = is_open_out[graph.source] & is_open_in[graph.target] & ~is_barred
        source, target = graph.source[is_allowed], graph.target[is_allowed]

        detection = np.append(free, self.pieces.runs.at(cells.flat(cells.inner[units])) - 1)
        division = np.vstack([self.division, [0, rules.w_div]])[detection]
        steps = transition_energies(graph.distance, rules.alpha, graph.missed)
        idle, move = rules.w_tr * np.array(steps)[:, is_allowed]
        # A cell with one pinned link needs no other, and any other would be a division.
        goes_on = np.append(~some, pinned > 0)
        move += (goes_on * (division[:, 1] - division[:, 0]))[source]
        inside = border_share(to_edge, rules.d_border)
        appear = rules.w_app * inside * (frame > 0)
        vanish = rules.w_van * inside * (frame < cells.frames - 1) * ~goes_on
        price = _PROHIBITIVE * (1 + rules.w_tr + rules.w_div + rules.w_app + rules.w_van)
        single = price * np.abs(np.arange(self.count.shape[1]) - 1)
        count = np.vstack([self.count[free], np.tile(single, (len(units), 1))])
        can_divide = np.isin(np.arange(len(frame)), source) & ~goes_on & rules.divisions
        return Problem(source, target, count, idle, move, division, appear, vanish, can_divide)

    def solve(self, scope: Scope) -> Cells:
        cells, free, source = scope.cells, self._free(scope), scope.cells.columns["candidate"]
        units = np.flatnonzero(scope.is_near & ~np.isin(source, free))
        problem = self._problem(scope, free, units)
        with Highs() as highs:
            flow = solve(problem, highs, self.rules.gap, time.monotonic() + self.rules.seconds).flow
        counts = np.append(flow.count[: len(free)], np.ones(len(units), int))
        flow = problem.conserved(Flow(counts, flow.divides, flow.moved))  # even if it stopped early

        before = np.bincount(source + 1, minlength=len(self.pieces))[1:]
        after = before.copy()
        after[free] = counts[: len(free)]
        recut, is_gone = after * (after != before), np.append(after != before, False)[source]
        runs, window = single_cells(self.pieces, recut, cells.spacing), scope.zone.frames
        runs = grown(runs.frames(window.start, window.stop), cells.shape, cells.spacing, self.rules.r_dilate)
        made, detection = Pieces(runs, self.pieces.launcher), np.arange(len(recut)).repeat(recut)

        source = np.append(np.where(is_gone, -1, source), detection)
        held = np.flatnonzero(np.isin(source, free))
        node = np.append(held[np.argsort(source[held], kind="stable")], units)  # of each cell of the flow
        position = np.concatenate([scope.position, cells.scaled(made.centroid[1:, -len(cells.shape) :])])
        position += cells.offset[np.append(cells.frame, made.frame[1:] + window.start)] / cells.diameter
        size, predecessor = np.append(cells.size, made.moments[1:, COUNT]), np.full(len(source), -1)
        predecessor[node] = np.append(node, -1)[predecessors(problem, flow, position[node], size[node])]
        linked = np.flatnonzero(cells.columns["linked"])
        predecessor[linked] = cells.predecessor[linked]
        run, pixels = runs.pixels(np.arange(len(runs.table)))
        drawn = runs.table["label"][run] - 1, pixels + window.start * np.prod(cells.shape)
        new = {"candidate": detection, "input_label": self.input_label[detection]}
        return _without_fragments(scope.spliced(cells, is_gone, predecessor, drawn, new), scope.zone)

    def packed(self) -> tuple[dict[str, Any], Arrays]:
        tables = {name: getattr(self, name) for name in _TABLES}
        return {"rules": asdict(self.rules)}, packed_runs("pieces", self.pieces.runs) | tables

    @classmethod
    def unpacked(cls, plain: dict[str, Any], arrays: Arrays) -> "FlowSolver":
        pieces, rules = (
            Pieces(unpacked_runs("pieces", arrays), HOST),
            TypeAdapter(Rules).validate_python(plain["rules"]),
        )
        return cls(pieces, arrays["count"], arrays["division"], arrays["input_label"], rules)

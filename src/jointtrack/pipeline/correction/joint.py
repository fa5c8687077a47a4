"""Solving again with the joint tracker, among the candidates that its run ended with."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import TypeAdapter
from scipy import sparse

from jointtrack.core.geometry import nearest_resize, rescaled
from jointtrack.detect.candidates import Candidates, Origin, incidence
from jointtrack.detect.maps import Maps
from jointtrack.detect.outline import draw_cells
from jointtrack.detect.pieces import COUNT, POSITION, Pieces
from jointtrack.detect.propose import propose
from jointtrack.joint.confidence import PROBABILITIES, Confidence
from jointtrack.joint.features import Appearance
from jointtrack.joint.graph import Graph
from jointtrack.joint.neighbours import Limits
from jointtrack.joint.potentials import Potentials
from jointtrack.joint.tracker import Solution, TrackerSettings
from jointtrack.joint.window import Given, WindowTracker
from jointtrack.pipeline.cells import AROUND, probabilities
from jointtrack.pipeline.correction.cells import Cells
from jointtrack.pipeline.correction.scope import NEAR, Scope, Zone
from jointtrack.pipeline.correction.store import Arrays, packed_runs, unpacked_runs
from jointtrack.pipeline.model import built, packed
from jointtrack.sampling.kernel import Launcher

_VIEW = NEAR[0] + 6, NEAR[1] + 2.5  # features look this far, though nothing there may change
_LAYERS = ("foreground", "distance", "brightness")
_FAINTEST = 48  # the foreground level, a probability of 0.007, below which the other maps are not kept


@dataclass(frozen=True)
class Rules:
    """How the run was made, and what it measured on the whole movie."""

    tracker: TrackerSettings
    limits: Limits
    feedback: bool
    seed: int
    outline: float
    leeway: float
    typical_step: float
    clear_frames: list[int]


@dataclass(frozen=True)
class JointSolver:
    """`pieces`, `members` and `origin` are as in `Candidates`, and `own` is as in `Graph`."""

    name: ClassVar[str] = "joint"

    maps: Maps
    pieces: Pieces
    members: sparse.csr_array
    origin: np.ndarray
    own: np.ndarray
    potentials: Potentials
    confidence: Confidence | None
    rules: Rules

    def evidence(self, t: int, shape: tuple[int, ...]) -> np.ndarray:
        if self.maps.foreground is None:
            return np.zeros(shape)
        return nearest_resize(self._kept(slice(t, t + 1))["foreground"][0], shape)

    @cached_property
    def _centres(self) -> tuple[np.ndarray, np.ndarray]:
        """The frame of each candidate, and its position in pixels along x."""
        moments, spacing = self.members @ self.pieces.moments[:, : POSITION.stop], self.maps.spacing
        frame = self.pieces.frame[self.members.indices[self.members.indptr[:-1]]]
        return frame, moments[:, -len(spacing) :] / moments[:, COUNT, None] * spacing

    def solve(self, scope: Scope) -> Cells:
        cells, rules, view = scope.cells, self.rules, Zone.around(scope.cells, scope.touched, *_VIEW)
        nodes, candidates, cell, stored = self._in_view(cells, view)
        if not len(nodes):
            return cells
        own, energy = np.append(self.own, np.nan)[stored], cells.columns["energy"][nodes]
        usual = np.median(known) if len(known := energy[np.isfinite(energy)]) else 0
        own[cell] = np.nan_to_num(energy, nan=usual).clip(max=rules.tracker.hopeless - 0.01)
        start, number = view.frames.start, np.full(len(cells) + 1, -1)
        number[nodes] = np.arange(len(nodes))
        appearance = Appearance(candidates)
        appearance.typical_step, appearance.clear_frames = (
            rules.typical_step,
            np.array(rules.clear_frames[start:]),
        )
        dearest = rules.tracker.hopeless if rules.feedback else np.inf
        graph = Graph(appearance, self.potentials, rules.limits, dearest, own)

        def admits(found: Candidates) -> np.ndarray:
            is_near = scope.admits(found.frame + start, found.position[:, -found.ndim :] / found.unit)
            return is_near & rules.feedback

        predecessor, barred = number[cells.predecessor[nodes]], number[scope.barred]
        flags = (
            scope.is_loose[nodes],
            scope.is_open_in[nodes],
            scope.is_open_out[nodes],
            cells.columns["pinned"][nodes],
        )
        is_linked = cells.columns["linked"][nodes] & (predecessor >= 0)
        given = Given(cell, predecessor, *flags, is_linked, barred[:, (barred >= 0).all(axis=0)], admits)
        tracker = WindowTracker(graph, rules.tracker, rules.seed, propose if rules.feedback else None, given)
        solution = tracker.decode(tracker.find_mode())
        node = np.full(len(candidates), -1)
        node[cell] = nodes
        stored = np.pad(stored, (0, len(candidates) - len(stored)), constant_values=-1)
        columns = {"candidate": stored[solution.cells], "energy": graph.own[solution.cells]}
        return self._taken_over(scope, nodes, candidates, solution, node[solution.cells], columns, start)

    def _in_view(self, cells: Cells, view: Zone) -> tuple[np.ndarray, Candidates, np.ndarray, np.ndarray]:
        """The nodes, the candidates, the one of each node, and for each the stored one that it is, or -1."""
        window, (frame, position) = slice(view.frames.start, view.frames.stop), self._centres
        nodes = np.flatnonzero(view.holds(cells.frame, cells.scaled(cells.centroid)))
        source = cells.columns["candidate"][nodes]
        picked = np.union1d(np.flatnonzero(view.holds(frame, position / cells.diameter)), source[source >= 0])
        is_used, owner = np.zeros(len(self.pieces), bool), np.full(len(self.pieces), -1)
        is_used[self.members[picked].indices] = True
        row, held = self.members[source[source >= 0]].nonzero()
        owner[held] = nodes[source >= 0][row]
        runs = self.pieces.runs.frames(window.start, window.stop).relabelled(np.arange(len(owner)) * is_used)

        # A cell from a pin or from later feedback has only its mask, which cuts the pieces under it.
        node, pixels = cells.pixels_of(nodes[source < 0])
        t, *fine = np.unravel_index(pixels, cells.objects.runs.shape)
        place = rescaled(tuple(fine), cells.objects.runs.shape[1:], runs.shape[1:])
        pixels, first = np.unique(
            np.ravel_multi_index((t - window.start, *place), runs.shape), return_index=True
        )
        parts, part = np.unique(node[first].astype(np.int64) << 32 | runs.at(pixels), return_inverse=True)
        runs = runs.overwritten(pixels, len(owner) + part)
        kept = np.union1d([0], runs.table["label"])
        parent = np.append(np.arange(len(owner)), parts & 0xFFFFFFFF)[kept]
        owner = np.append(owner, parts >> 32)[kept]
        nodes, row = np.unique(owner[owner >= 0], return_inverse=True)

        pieces = Pieces(runs.with_labels(kept.searchsorted(runs.table["label"])), self.pieces.launcher)
        candidates = Candidates(replace(self.maps, **self._kept(window)), pieces, cells.diameter)
        rows = [
            self.members[picked][:, parent],
            incidence(row, np.flatnonzero(owner >= 0), (len(nodes), len(kept))),
        ]
        origin = np.append(self.origin[picked], np.full(len(nodes), Origin.ALTERNATIVE))
        ids = candidates.add(sparse.vstack(rows, format="csr").sorted_indices(), origin)
        stored = np.full(len(candidates), -1)
        stored[ids[: len(picked)]] = picked
        return nodes, candidates, ids[len(picked) :], stored

    def _taken_over(
        self,
        scope: Scope,
        nodes: np.ndarray,
        candidates: Candidates,
        solution: Solution,
        node: np.ndarray,
        columns: dict[str, np.ndarray],
        start: int,
    ) -> Cells:
        """`node` and `columns` are for each of the solution's cells. Those that had no node are drawn."""
        cells, is_new, rules = scope.cells, node < 0, self.rules
        node[is_new] = len(cells) + np.arange(is_new.sum())
        drawn = np.zeros(0, int), np.zeros(0, int)
        if is_new.any():
            around = solution.lineage.around(AROUND)
            runs = draw_cells(candidates, solution.cells, around, cells.shape, rules.outline, rules.leeway)
            runs = runs.relabelled(np.append(0, (node - len(cells) + 1) * is_new))
            run, pixels = runs.pixels(np.arange(len(runs.table)))
            drawn = runs.table["label"][run] - 1, pixels + start * np.prod(cells.shape)
        predecessor = np.append(cells.predecessor, np.full(is_new.sum(), -1))
        predecessor[node] = np.append(node, -1)[solution.lineage.predecessor]
        columns |= probabilities(solution.clues | {"inside": np.ones(len(node))}, self.confidence)
        is_judged = np.append(scope.is_open_in & scope.is_open_out, np.zeros(is_new.sum(), bool))[node]
        judged = {name: cells.columns[name].copy() for name in PROBABILITIES}
        for name, values in judged.items():
            values[node[is_judged]] = columns[name][is_judged]
        is_gone = np.isin(np.arange(len(cells)), np.setdiff1d(nodes, node))
        new = {name: values[is_new] for name, values in columns.items()}
        return scope.spliced(cells.with_columns(**judged), is_gone, predecessor, drawn, new)

    def _kept(self, window: slice) -> dict[str, Any]:
        """The maps of some frames as they are saved: in 64 levels, and without the background's noise."""
        layers = {name: getattr(self.maps, name) for name in _LAYERS}
        kept = {name: layer[window] & 0xFC | 2 for name, layer in layers.items() if layer is not None}
        if "foreground" in kept:
            is_near = kept["foreground"] >= _FAINTEST
        else:
            ones = np.ones(len(self.pieces), np.uint8)
            is_near = self.pieces.runs.frames(window.start, window.stop).paint(ones, self.pieces.launcher)
        for name in set(kept) - {"foreground"}:
            kept[name] *= is_near.reshape(kept[name].shape)
        return kept

    def packed(self) -> tuple[dict[str, Any], Arrays]:
        maps, parts = self.maps, {"potentials": self.potentials, "confidence": self.confidence}
        plain: dict[str, Any] = {name: packed(part) for name, part in parts.items() if part is not None}
        plain |= {"rules": asdict(self.rules), "spacing": maps.spacing, "truncation": maps.truncation}
        arrays = packed_runs("pieces", self.pieces.runs) | {"origin": self.origin, "own": self.own}
        arrays |= {"members": self.members.indices, "member_starts": self.members.indptr}
        return plain, arrays | self._kept(slice(0, self.pieces.runs.shape[0]))

    @classmethod
    def unpacked(cls, plain: dict[str, Any], arrays: Arrays, launcher: Launcher) -> "JointSolver":
        def part(name: str) -> Any:
            weights = {key: torch.tensor(values) for key, values in plain[name]["weights"].items()}
            return built(name, plain[name]["settings"], weights)

        pieces = Pieces(unpacked_runs("pieces", arrays), launcher)
        foreground, distance, brightness = map(arrays.get, _LAYERS)
        maps = Maps(foreground, distance, brightness, tuple(plain["spacing"]), plain["truncation"])
        if any(
            layer.size != np.prod(pieces.runs.shape) or len(layer) != pieces.runs.shape[0]
            for layer in maps.layers
        ):
            raise ValueError("The maps do not fit the pieces.")
        lists = np.ones(len(arrays["members"]), bool), arrays["members"], arrays["member_starts"]
        members = sparse.csr_array(lists, shape=(len(arrays["own"]), len(pieces)))
        members.check_format()
        parts = part("potentials"), part("confidence") if "confidence" in plain else None
        return cls(
            maps,
            pieces,
            members,
            arrays["origin"],
            arrays["own"],
            *parts,
            TypeAdapter(Rules).validate_python(plain["rules"]),
        )

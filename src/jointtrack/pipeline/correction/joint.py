"""Solving again with the joint tracker, among the candidates that its run ended with."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import TypeAdapter
from scipy import sparse

from jointtrack.core.frames import LazyArray
from jointtrack.core.geometry import nearest_resize, rescaled
from jointtrack.detect.candidates import Candidates, Origin, incidence
from jointtrack.detect.maps import LAYERS, Maps
from jointtrack.detect.outline import draw_cells
from jointtrack.detect.pieces import COUNT, POSITION, Pieces
from jointtrack.detect.propose import propose
from jointtrack.detect.runs import Runs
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
from jointtrack.sampling.kernel import HOST

_VIEW = NEAR[0] + 6, NEAR[1] + 2.5  # features look this far, though nothing there may change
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
    """`runs` hold the pieces. `members` and `origin` are as in `Candidates`, and `own` is as in `Graph`."""

    name: ClassVar[str] = "joint"

    maps: Maps
    runs: Runs
    members: sparse.csr_array
    origin: np.ndarray
    own: np.ndarray
    potentials: Potentials
    confidence: Confidence | None
    rules: Rules
    is_saved: bool = False  # whether the maps are already as they are saved

    def evidence(self, t: int, shape: tuple[int, ...]) -> np.ndarray:
        if self.maps.foreground is None:
            return np.zeros(shape)
        return nearest_resize(self._layers["foreground"][t], shape)

    @cached_property
    def pieces(self) -> Pieces:
        return Pieces(self.runs, HOST)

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
        appearance = Appearance(candidates, np.pad(cells.offset[start:], [(0, 0), (3 - candidates.ndim, 0)]))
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
        runs = self.runs.frames(window.start, window.stop).relabelled(np.arange(len(owner)) * is_used)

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

        pieces = Pieces(runs.with_labels(kept.searchsorted(runs.table["label"])), HOST)
        candidates = Candidates(
            self.maps.each(lambda name: self._layers[name][window]), pieces, cells.diameter
        )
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

    def _kept(self, name: str, frames: range) -> np.ndarray:
        """A map of some frames as it is saved: in 64 levels, and without the background's noise."""
        window = slice(frames.start, frames.stop)
        kept = getattr(self.maps, name)[window] & 0xFC | 2
        if self.maps.foreground is None:
            ones = np.ones(self.members.shape[1], np.uint8)
            kept *= self.runs.frames(window.start, window.stop).paint(ones, HOST).reshape(kept.shape)
        elif name != "foreground":
            kept *= self.maps.foreground[window] >= _FAINTEST
        return kept

    @property
    def _layers(self) -> dict[str, Any]:
        """Those that there are, as they are saved."""
        layers = dict(zip(self.maps.names, self.maps.layers, strict=True))
        if self.is_saved:
            return layers
        return {name: LazyArray(it.shape, it.dtype, partial(self._kept, name)) for name, it in layers.items()}

    def is_among(self, frames: range) -> np.ndarray:
        """Whether each candidate lies in these."""
        return np.isin(self._centres[0], frames)

    def frames(self, kept: range) -> "JointSolver":
        """For these frames alone."""
        is_kept = self.is_among(kept)
        runs, was = self.runs.frames(kept.start, kept.stop).numbered()
        clear = np.array(self.rules.clear_frames[kept.start : kept.stop + 1])
        return replace(
            self,
            maps=self.maps.each(lambda name: LazyArray.spliced([(self._layers[name], kept)])),
            runs=runs,
            members=self.members[is_kept][:, np.append(0, was)],
            origin=self.origin[is_kept],
            own=self.own[is_kept],
            rules=replace(self.rules, clear_frames=(clear - clear[0]).tolist()),
            is_saved=True,
        )

    @classmethod
    def joined(cls, parts: list["JointSolver"]) -> "JointSolver":
        """Of one movie after another, with their candidates in turn."""
        first, rules = parts[0], [part.rules for part in parts]
        layers: dict[str, Any] = {
            name: LazyArray.spliced([(part._layers[name], range(part.runs.shape[0])) for part in parts])
            for name in first._layers
        }
        blocks = [first.members, *(part.members[:, 1:] for part in parts[1:])]
        return replace(
            first,
            maps=replace(first.maps, **layers),
            runs=Runs.counted_on([part.runs for part in parts]),
            members=sparse.csr_array(sparse.block_diag(blocks, "csr", bool)),
            origin=np.concatenate([part.origin for part in parts]),
            own=np.concatenate([part.own for part in parts]),
            rules=replace(
                first.rules,
                limits=max((rule.limits for rule in rules), key=lambda limits: limits.max_step),
                typical_step=float(np.median([rule.typical_step for rule in rules])),
                clear_frames=np.cumsum(np.hstack([0, *(np.diff(r.clear_frames) for r in rules)])).tolist(),
            ),
            is_saved=True,
        )

    def packed(self) -> tuple[dict[str, Any], Arrays]:
        maps, parts = self.maps, {"potentials": self.potentials, "confidence": self.confidence}
        plain: dict[str, Any] = {name: packed(part) for name, part in parts.items() if part is not None}
        plain |= {"rules": asdict(self.rules), "spacing": maps.spacing, "truncation": maps.truncation}
        arrays = packed_runs("pieces", self.runs) | {"origin": self.origin, "own": self.own}
        arrays |= {"members": self.members.indices, "member_starts": self.members.indptr}
        return plain, arrays | self._layers

    @classmethod
    def unpacked(cls, plain: dict[str, Any], arrays: Arrays) -> "JointSolver":
        def part(name: str) -> Any:
            weights = {key: torch.tensor(values) for key, values in plain[name]["weights"].items()}
            return built(name, plain[name]["settings"], weights)

        runs = unpacked_runs("pieces", arrays)
        foreground, distance, brightness = map(arrays.get, LAYERS)
        maps = Maps(foreground, distance, brightness, tuple(plain["spacing"]), plain["truncation"])
        if any(layer.size != np.prod(runs.shape) or len(layer) != runs.shape[0] for layer in maps.layers):
            raise ValueError("The maps do not fit the pieces.")
        lists = np.ones(len(arrays["members"]), bool), arrays["members"], arrays["member_starts"]
        members = sparse.csr_array(lists, shape=(len(arrays["own"]), runs.table["label"].max(initial=0) + 1))
        members.check_format()
        parts = part("potentials"), part("confidence") if "confidence" in plain else None
        return cls(
            maps,
            runs,
            members,
            arrays["origin"],
            arrays["own"],
            *parts,
            TypeAdapter(Rules).validate_python(plain["rules"]),
            is_saved=True,
        )

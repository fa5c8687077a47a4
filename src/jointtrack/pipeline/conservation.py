"""Conservation Tracking, from a movie or masks and a model to tracked cells."""

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from jointtrack.conservation.cells import predecessors, single_cells
from jointtrack.conservation.classifiers import count_rule, division_rule
from jointtrack.conservation.detected import Detected, grown, labels_of, measured
from jointtrack.conservation.energies import border_share, energies
from jointtrack.conservation.graph import Graph
from jointtrack.conservation.highs import Highs
from jointtrack.conservation.parameters import DEFAULTS, TrackerSettings, settled
from jointtrack.conservation.problem import WEIGHTS, Flow, Problem
from jointtrack.conservation.solver import solve
from jointtrack.core.fragments import without_fragments
from jointtrack.core.geometry import ball_diameter, edge_distance
from jointtrack.core.groups import expand
from jointtrack.core.lineage import Lineage
from jointtrack.core.movie import Movie
from jointtrack.detect.components import components
from jointtrack.detect.maps import Maps
from jointtrack.detect.pieces import COUNT, Pieces
from jointtrack.detect.runs import Runs
from jointtrack.pipeline.cells import Tracked, label_cells
from jointtrack.pipeline.conservation_model import ConservationModel
from jointtrack.pipeline.correction.conservation import FlowSolver, Rules
from jointtrack.pipeline.correction.state import State
from jointtrack.pipeline.record import Recorder
from jointtrack.sampling.alignment import warn_if_moving
from jointtrack.sampling.kernel import HOST

log = logging.getLogger(__name__)

_STOPPED = {
    "deadline": "The solver ran out of time; tracker.seconds gives it more.",
    "interrupted": "The solver was interrupted.",
    "failed": "HiGHS failed, perhaps for lack of memory.",
}


class SolverRecorder(Recorder):
    """Adds the solver's status, energy, bound and gap to run.json."""

    solver: Mapping[str, Any] = {}

    def record(self) -> dict[str, Any]:
        return {**super().record(), "solver": dict(self.solver)}


@dataclass(frozen=True)
class Conservation:
    model: ConservationModel
    settings: TrackerSettings
    highs: Highs
    divisions: bool = True
    recorder: SolverRecorder = field(default_factory=lambda: SolverRecorder(quiet=True))
    max_gap: int = 0

    def parameters(self, diameter: float, spacing: tuple[float, ...]) -> SimpleNamespace:
        given = {"threshold": self.model.detector.settings.threshold, **self.model.parameters}
        return settled(given | self.settings.given(), diameter, spacing)

    def weights(self) -> np.ndarray:
        given = DEFAULTS | self.model.parameters | self.settings.given()
        return np.array([given[name] for name in WEIGHTS], float)

    def of_movie(self, movie: Movie, border: int) -> Tracked:
        return self.track(self.detect_all(movie), border)

    def detect_all(self, movie: Movie) -> Detected:
        """Only the detections of a long movie are held, not its pixels."""
        parts = []
        for part in movie.parts():
            with self.recorder.stage("pixels"):
                maps = self.model.detector.maps(part)
            with self.recorder.stage("detections"):
                parts.append(self.detect(maps, part, range(len(part.frames))))
        return Detected.joined(parts)

    def of_masks(self, masks: Movie, movie: Movie | None, border: int, diameter: float | None) -> Tracked:
        """Each given object is one cell and keeps its pixels, unless `refine` is set."""
        with self.recorder.stage("detections"):
            runs = Runs.joined([Runs.of(part.frames, HOST) for part in masks.parts()])
            runs, input_label = runs.numbered_by_place()
            size = Pieces(runs, HOST).moments[1:, COUNT]
            typical = np.median(size) * np.prod(masks.spacing) if len(size) else 1
            diameter = (diameter or float(ball_diameter(typical, len(masks.shape)))) / self.model.single

            def labels(start: int, t: int) -> np.ndarray:
                return labels_of(runs.frames(start + t, start + t + 1).numbered()[0], 0, masks.shape)

            parts: list[Detected] = []
            for part in movie.parts() if movie else [masks]:
                own = partial(labels, sum(len(earlier.frames) for earlier in parts))
                parts.append(measured(own, masks, movie and part, range(len(part.frames)), diameter))
            detected = Detected.joined(parts)
            if self.settings.refine:
                is_kept = self._is_kept(detected)
                detected, input_label = detected.select(is_kept), input_label[is_kept]
        return self.track(detected, border, input_label)

    def detect(self, maps: Maps, movie: Movie, frames: range | list[int]) -> Detected:
        """`maps` are those of these frames."""
        diameter = self.model.detector.settings.cell_diameter
        wanted = self.parameters(diameter, movie.spacing)

        def labels(t: int) -> np.ndarray:
            return components(maps.predicted[0][t], movie.shape, wanted.threshold, wanted.s_min, wanted.s_max)

        detected = measured(labels, movie, movie, frames, diameter)
        return detected.select(self._is_kept(detected))

    def _is_kept(self, detected: Detected) -> np.ndarray:
        wanted = self.parameters(detected.diameter, detected.spacing)
        size, least = detected.objects.moments[1:, COUNT], max(wanted.s_min, wanted.max_count)
        return (size >= least) & (size <= wanted.s_max) & (detected.to_edge >= wanted.d_crop)

    def graph(self, detected: Detected) -> Graph:
        return Graph.within(detected.aligned, self.parameters(detected.diameter, detected.spacing).d_max)

    def counts(self, detected: Detected) -> np.ndarray:
        """The probability of each count for each detection."""
        most = self.parameters(detected.diameter, detected.spacing).max_count
        features = detected.detections.features
        rule = count_rule(features, len(detected.shape), self.model.single, most)
        return self._judged("counts", detected, features, rule)

    def mothers(self, detected: Detected, graph: Graph) -> np.ndarray:
        """The probabilities that each detection does not divide, and that it does."""
        families = graph.families(detected.diameter)
        return self._judged("divisions", detected, families, division_rule(families))

    def _judged(self, name: str, detected: Detected, features: np.ndarray, rule: np.ndarray) -> np.ndarray:
        classifier = self.model.classifiers.get(name)
        return classifier(features, rule) if classifier and detected.has_light else rule

    def problem(self, detected: Detected, margin: float = 0) -> Problem:
        """Without its weights. Cells come and go at `margin` from the frame's edge."""
        wanted, graph = self.parameters(detected.diameter, detected.spacing), self.graph(detected)
        divisions = self.mothers(detected, graph)
        graph = graph.in_field(detected.to_edge, detected.diameter)
        graph = graph.bridged(self.max_gap, detected.diameter, wanted.d_max)
        inside = border_share(detected.to_edge - margin, wanted.d_border)
        problem = energies(graph, self.counts(detected), divisions, wanted.alpha, inside, detected.frames)
        return replace(problem, can_divide=problem.can_divide & self.divisions)

    def track(self, detected: Detected, border: int, input_label: np.ndarray | None = None) -> Tracked:
        """Detections that have an `input_label` are the user's own."""
        is_fixed = input_label is not None and not self.settings.refine
        radius = self.parameters(detected.diameter, detected.spacing).r_dilate
        if input_label is not None:  # a model's radius makes up for its own detector's thin masks
            radius = 0 if is_fixed else self.settings.r_dilate or 0
        with self.recorder.stage("energies"):
            problem = self.problem(detected).weighted(self.weights())
            warn_if_moving(detected.offset)
            if is_fixed:
                problem = replace(problem, count=np.zeros((len(problem), 2)), least=1)
        with self.recorder.stage("solve"):
            flow = self._solve(problem)
        with self.recorder.stage("masks"):
            runs = single_cells(detected.objects, flow.count, detected.spacing)
            cells = Pieces(runs, HOST)
            position = cells.centroid[1:, -len(detected.shape) :] * detected.spacing
            position = (position + detected.offset[cells.frame[1:]]) / detected.diameter
            size, to_edge = cells.moments[1:, COUNT], edge_distance(cells.centroid[1:], detected.shape)
            lineage = Lineage(
                cells.frame[1:], np.arange(1, len(cells)), predecessors(problem, flow, position, size)
            )
            lineage = without_fragments(
                lineage, position, size, to_edge / detected.diameter, len(detected.frames)
            )
            cells = Pieces(grown(runs, detected.shape, detected.spacing, radius), HOST)
            tracked = label_cells(cells, lineage, detected.shape, border)
            if input_label is not None:
                tracked.columns["input_label"] = input_label.repeat(flow.count)[tracked.piece - 1]

        def state() -> State:
            values = vars(self.settings) | vars(self.parameters(detected.diameter, detected.spacing))
            values |= {
                "r_dilate": radius,
                "divisions": self.divisions,
                "refine": not is_fixed,
                "max_gap": self.max_gap,
            }
            rules = Rules(**{rule.name: values[rule.name] for rule in fields(Rules)})
            labels = np.full(len(problem), np.nan) if input_label is None else input_label.astype(float)
            solver = FlowSolver(detected.objects, problem.count, problem.division, labels, rules)
            sizes, detection = (detected.spacing, detected.diameter, border), expand(flow.count)[0]
            return State.of(
                tracked,
                lineage.predecessor,
                *sizes,
                solver,
                candidate=detection,
                input_label=labels[detection],
            )

        return replace(tracked, state=state)

    def _solve(self, problem: Problem) -> Flow:
        solution = solve(problem, self.highs, self.settings.gap, time.monotonic() + self.settings.seconds)
        self.recorder.solver = {
            name: getattr(solution, name) for name in ("status", "energy", "bound", "gap")
        }
        outcome = f"The energy is {solution.energy:.1f}, at most {solution.gap:.2%} above the optimum."
        if solution.status in _STOPPED:
            log.warning("%s Its best solution so far is kept. %s", _STOPPED[solution.status], outcome)
        else:
            log.log(self.recorder.level, outcome)
        return solution.flow

    def segment(self, detected: Detected) -> Pieces:
        """The cells that each frame holds by the count classifier alone."""
        runs = single_cells(detected.objects, self.counts(detected).argmax(1), detected.spacing)
        radius = self.parameters(detected.diameter, detected.spacing).r_dilate
        return Pieces(grown(runs, detected.shape, detected.spacing, radius), HOST)

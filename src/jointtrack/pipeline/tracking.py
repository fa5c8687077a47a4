"""From a movie, or masks, and a model to tracked cells."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from jointtrack.core.frames import LazyArray
from jointtrack.core.limits import Count, Gap, Positive
from jointtrack.core.movie import Movie
from jointtrack.detect.candidates import Candidates
from jointtrack.detect.detector import Detector
from jointtrack.detect.given import given_candidates
from jointtrack.detect.maps import Maps
from jointtrack.detect.outline import draw_cells
from jointtrack.detect.pieces import Pieces
from jointtrack.joint.features import Appearance
from jointtrack.joint.graph import Graph
from jointtrack.joint.tracker import JointTracker, Solution, TrackerSettings, choose_alone
from jointtrack.pipeline.cells import AROUND, Tracked, label_frames, label_tracks
from jointtrack.pipeline.correction.joint import JointSolver, Rules
from jointtrack.pipeline.correction.state import State
from jointtrack.pipeline.model import Model
from jointtrack.pipeline.record import Recorder
from jointtrack.sampling.alignment import warn_if_moving
from jointtrack.sampling.kernel import Launcher

_FASTEST = 5  # a cell may always move this many typical steps of its movie


@dataclass(frozen=True)
class TrackingOptions:
    """See conf/track.yaml."""

    tracker: TrackerSettings
    feedback: bool
    border: Count
    seed: Count
    max_step: Positive | None
    max_gap: Gap
    divisions: bool


@dataclass(frozen=True)
class Tracking:
    model: Model
    options: TrackingOptions
    launcher: Launcher
    recorder: Recorder

    def of_movie(self, movie: Movie) -> Tracked:
        with self.recorder.stage("network"):
            maps = self.model.detector.maps(movie)
        return self.of_maps(maps, movie.shape)

    def of_maps(self, maps: Maps, shape: tuple[int, ...]) -> Tracked:
        with self.recorder.stage("candidates"):
            candidates = self._candidates(maps, self.options.feedback)
        tracker, solution = self._solve(candidates, self.options.feedback)
        with self.recorder.stage("masks"):
            around = solution.lineage.around(AROUND if self.options.feedback else 0)
            return self._label(
                self._draw(candidates, solution.cells, around, shape), tracker, solution, shape
            )

    def of_masks(self, masks: Movie, movie: Movie | None) -> Tracked:
        """Link the given objects, whose pixels stay as they are."""
        with self.recorder.stage("candidates"):
            candidates, input_label = given_candidates(masks, movie, self.launcher)
        tracker, solution = self._solve(candidates, feedback=False)
        with self.recorder.stage("masks"):
            tracked = self._label(candidates.pieces, tracker, solution, masks.shape)
            tracked.columns["input_label"] = input_label[tracked.piece - 1]
            return tracked

    def segment(self, maps: Maps, shape: tuple[int, ...]) -> LazyArray:
        """Masks of the cells that the detector chooses in each frame by itself."""
        candidates = self._candidates(maps, feedback=False)
        cells = np.argsort(candidates.frame, kind="stable")
        objects = self._draw(candidates, cells, np.zeros((len(cells), 0), int), shape)
        return label_frames(objects, shape, self.options.border)

    def tracker(self, candidates: Candidates, feedback: bool = True) -> JointTracker:
        """Without `feedback`, all the candidates are cells."""
        options, appearance = self.options, Appearance(candidates)
        if options.max_step is None:
            max_step = max(self.model.max_step, _FASTEST * appearance.typical_step)
        else:
            max_step = options.max_step / candidates.unit
        limits = options.tracker.limits(max_step, options.max_gap, options.divisions)
        graph = Graph(
            appearance, self.model.potentials, limits, options.tracker.hopeless if feedback else np.inf
        )
        return JointTracker(
            graph, options.tracker, options.seed, self.model.detector.propose if feedback else None
        )

    def _candidates(self, maps: Maps, feedback: bool) -> Candidates:
        candidates = self.model.detector.candidates(maps, self.launcher.holding(maps.layers))
        if not feedback:
            candidates.keep(choose_alone(candidates, self.model.potentials, self.options.tracker.sites))
        return candidates

    def _solve(self, candidates: Candidates, feedback: bool) -> tuple[JointTracker, Solution]:
        with self.recorder.stage("potentials"):
            tracker = self.tracker(candidates, feedback)
            warn_if_moving(tracker.graph.appearance.offset)
        with self.recorder.stage("search"):
            chain = tracker.find_mode()
        with self.recorder.stage("sampling"):
            return tracker, tracker.decode(chain)

    def _draw(
        self, candidates: Candidates, cells: np.ndarray, around: np.ndarray, shape: tuple[int, ...]
    ) -> Pieces:
        settings = self.model.detector.settings
        return Pieces(
            draw_cells(candidates, cells, around, shape, settings.outline, settings.leeway), self.launcher
        )

    def _label(
        self, objects: Pieces, tracker: JointTracker, solution: Solution, shape: tuple[int, ...]
    ) -> Tracked:
        tracked = label_tracks(objects, solution, shape, self.options.border, self.model.confidence)
        return replace(tracked, state=partial(self._state, tracked, tracker, solution))

    def _state(self, tracked: Tracked, tracker: JointTracker, solution: Solution) -> State:
        found, graph, model, options = tracker.candidates, tracker.graph, self.model, self.options
        drawing = model.detector.settings.outline, model.detector.settings.leeway
        measured = graph.appearance.typical_step, graph.appearance.clear_frames.tolist()
        # A state holds no detector, so one with feedback of its own kind cannot be asked again.
        is_plain = type(model.detector).propose is Detector.propose
        settings = options.tracker if is_plain else replace(options.tracker, feedback_rounds=0)
        rules = Rules(settings, graph.limits, tracker.ask is not None, options.seed, *drawing, *measured)
        tables = found.maps, found.pieces.runs, found.members, found.origin, graph.own
        solver = JointSolver(*tables, model.potentials, model.confidence, rules)
        spacing = np.multiply(found.maps.spacing, found.shape[-found.ndim :]) / tracked.masks.shape[1:]
        sizes = tuple(spacing.round(9).tolist()), found.unit, options.border
        known = {"candidate": solution.cells, "energy": graph.own[solution.cells].astype(float)}
        return State.of(tracked, solution.lineage.predecessor, *sizes, solver, **known)

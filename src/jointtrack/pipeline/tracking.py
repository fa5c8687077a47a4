"""From a movie, or masks, and a model to tracked cells."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge, Gt, Le

from jointtrack.core.errors import InputError
from jointtrack.core.movie import Movie
from jointtrack.detect.candidates import Candidates
from jointtrack.detect.given import given_candidates
from jointtrack.detect.maps import Maps
from jointtrack.detect.outline import draw_masks
from jointtrack.joint.neighbours import Neighbourhood
from jointtrack.joint.tracker import JointTracker, Solution, TrackerSettings
from jointtrack.pipeline.cells import Tracked, find_candidates, label_tracks
from jointtrack.pipeline.model import Model
from jointtrack.pipeline.record import Recorder
from jointtrack.sampling.kernel import Launcher

Positive = Annotated[float, Gt(0), Le(1e9)]
Count = Annotated[int, Ge(0)]
Gap = Annotated[int, Ge(0), Le(50)]
Device = Literal["auto", "cpu", "cuda"]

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
            candidates = find_candidates(self.model.detector, maps, self.launcher)
        solution = self._solve(candidates, self.options.feedback)
        with self.recorder.stage("masks"):
            masks = draw_masks(candidates, solution.cells, shape, self.model.detector.settings.outline)
            return label_tracks(masks, solution, self.options.border)

    def of_masks(self, masks: Movie, movie: Movie | None) -> Tracked:
        """Link the given objects, whose pixels stay as they are."""
        if movie is not None and movie.frames.shape != masks.frames.shape:
            raise InputError(
                f"The masks have shape {masks.frames.shape}, but the movie has {movie.frames.shape}. "
                "Give the masks of this movie."
            )
        with self.recorder.stage("candidates"):
            candidates, input_label = given_candidates(masks, movie, self.launcher)
        solution = self._solve(candidates, feedback=False)
        with self.recorder.stage("masks"):
            solution.columns["input_label"] = input_label[solution.cells]
            numbered = np.append(0, solution.lineage.label).astype(np.int32)[candidates.labels]
            return label_tracks(numbered.reshape(masks.frames.shape), solution, self.options.border)

    def tracker(self, candidates: Candidates, feedback: bool = True) -> JointTracker:
        options = self.options
        if options.max_step is None:
            max_step = max(self.model.max_step, _FASTEST * Neighbourhood(candidates).typical_step)
        else:
            max_step = options.max_step / candidates.unit
        limits = options.tracker.limits(max_step, options.max_gap, options.divisions)
        return JointTracker(
            candidates, self.model.potentials, limits, options.tracker, feedback, options.seed
        )

    def _solve(self, candidates: Candidates, feedback: bool) -> Solution:
        with self.recorder.stage("potentials"):
            tracker = self.tracker(candidates, feedback)
        with self.recorder.stage("search"):
            mode = tracker.find_mode()
        with self.recorder.stage("sampling"):
            return tracker.decode(mode)

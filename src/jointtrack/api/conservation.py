"""Conservation Tracking, from a composed config."""

import logging
import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jointtrack.api.inputs import Options, read, read_cells
from jointtrack.config import check, compose
from jointtrack.conservation.detected import labels_of
from jointtrack.conservation.highs import Highs
from jointtrack.conservation.parameters import TrackerSettings
from jointtrack.core.backend import choose_device
from jointtrack.core.errors import InputError
from jointtrack.core.frames import LazyArray
from jointtrack.core.imports import importing
from jointtrack.core.movie import Movie
from jointtrack.core.truth import Truth
from jointtrack.detect.sizing import suited
from jointtrack.io.movie import read_training_movie
from jointtrack.pipeline.cells import label_frames
from jointtrack.pipeline.conservation import Conservation, SolverRecorder
from jointtrack.pipeline.conservation_model import ConservationModel
from jointtrack.pipeline.model import BUNDLED, Model
from jointtrack.pipeline.result import Result
from jointtrack.sampling.kernel import Launcher
from jointtrack.simulate.cells import simulate

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings(Options):
    tracker: TrackerSettings


def check_tracking(config: dict[str, Any]) -> Settings:
    settings = check(Settings, config)
    if settings.max_step and settings.tracker.d_max not in (None, settings.max_step):
        raise InputError("max_step and tracker.d_max are the same limit. Give one of them.")
    return settings


def demo(seed: int) -> tuple[Movie, Truth]:
    return simulate("cells", seed)


def track(config: dict[str, Any], movie: Any, model: Any, masks: Any, truth: Any) -> Result:
    settings, recorder = check_tracking(config), SolverRecorder()
    with recorder.stage("read"):
        movie, masks, truth, pins = read_cells(settings, movie, masks, truth)
        steps = _steps(model, settings, recorder, None if masks else movie)
    with steps.highs:
        if masks is None:
            tracked = steps.of_movie(movie, settings.border)
        else:
            tracked = steps.of_masks(masks, movie, settings.border, settings.cell_diameter)
    return Result.of(tracked, movie or masks, movie, truth, settings, recorder, pins)


def segment(config: dict[str, Any], movie: Any, model: Any) -> LazyArray:
    settings = check_tracking(config)
    movie = read(movie, settings, lazily=True)
    steps = _steps(model, settings, SolverRecorder(quiet=True), movie)
    return label_frames(steps.segment(steps.detect_all(movie)), movie.shape, settings.border)


def train(config: dict[str, Any], started: float) -> ConservationModel:
    with importing():
        from jointtrack.training.conservation import run, settings

    # `tracker=conservation` alone leaves the joint tracker's detector and learner in the config.
    joint, own = compose("train"), compose("train", ["experiment=conservation"])
    if config.get("detector") == joint["detector"]:
        log.warning("tracker=conservation cannot train detector=unet, so it trains detector=forest instead.")
    config = config | {
        group: own[group] for group in ("detector", "learner") if config.get(group) == joint[group]
    }
    if "potentials" in config.get("learner", {}):
        raise InputError("This learner is the joint tracker's. Use experiment=conservation.")
    if config["data"].get("labels"):
        raise InputError("data.labels train the joint tracker. Conservation Tracking takes data.strokes.")
    return run.train(check(settings.Settings, config), started)


def train_on_marks(movie: Any, strokes: Any, examples: Any = None, **options: Any) -> ConservationModel:
    """Learn from marks that are in memory, quickly enough to do so after every stroke.

    Args:
        movie: As for `track`.
        strokes: 1 on background, 2 on cells and 0 elsewhere: an image of the movie's shape, or a dictionary
            from frame numbers to images of a frame's.
        examples: A CSV file or DataFrame with the columns frame, [z], y, x, and count or divides.
        options: Any option of `experiment=conservation`, such as `data={"cell_diameter": 30}`.
    """
    with importing():
        from jointtrack.training.conservation import run, settings

    wanted = check(settings.Settings, compose("train", values={"experiment": "conservation", **options}))
    if wanted.output is not None:
        raise InputError("output is no option here. Call model.save(file) on the model.")
    data = wanted.data
    return run.from_marks(read_training_movie(movie, data), strokes, examples, wanted)


def predict(movie: Any, model: Any, frame: int, **options: Any) -> tuple[np.ndarray, pd.DataFrame]:
    """What the forests say of one frame, before any tracking. Arguments are as for `track`.

    Returns:
        Its detections, labelled from 1, and a row for each: frame, [z], y, x, count and p_division.
    """
    settings = check_tracking(compose("track", values={**options, "tracker": "conservation"}))
    movie = read(movie, settings)
    steps = _steps(model, settings, SolverRecorder(quiet=True), movie)
    frames = range(len(movie.frames))[max(frame - 1, 0) : frame + 2]  # a division shows in those around
    detected = steps.detect(steps.model.detector.maps(movie, frames), movie, frames)
    own, axes = np.flatnonzero(detected.detections.frame == frame - frames.start), "zyx"[-len(movie.shape) :]
    places = dict(zip(axes, (detected.detections.position[own] / movie.spacing).T, strict=True))
    mothers = steps.mothers(detected, steps.graph(detected))[own, 1] * (frame < frames[-1])
    table = pd.DataFrame(
        {"frame": frame, **places, "count": steps.counts(detected)[own].argmax(1), "p_division": mothers}
    )
    runs = detected.objects.runs.frames(frame - frames.start, frame - frames.start + 1)
    return labels_of(runs.numbered()[0], 0, movie.shape), table


def _steps(
    model: Any, settings: Settings, recorder: SolverRecorder, to_segment: Movie | None
) -> Conservation:
    """The caller's model stays as it is."""
    device = choose_device(settings.device)
    if model is None:
        detector = Model.load(BUNDLED).detector.to(device)
        if to_segment:
            detector = suited(detector, to_segment, settings.cell_diameter, Launcher(device))
        model = ConservationModel(detector, {"threshold": 0.5})
    elif isinstance(model, str | os.PathLike):
        model = ConservationModel.load(os.fspath(model))
    elif not isinstance(model, ConservationModel):
        raise InputError(
            f"The model is of type {type(model).__name__}. Give one that was trained with "
            "experiment=conservation, or the path of its model.pt."
        )
    model = model.copied(device, settings.cell_diameter)
    tracker = replace(settings.tracker, d_max=settings.max_step or settings.tracker.d_max)
    return Conservation(model, tracker, Highs(), settings.divisions, recorder, settings.max_gap)

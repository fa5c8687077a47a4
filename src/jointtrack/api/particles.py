"""The particle tracker, from a composed config."""

import logging
import os
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from jointtrack.analysis.particle_scores import particle_scores
from jointtrack.api.inputs import Options, read
from jointtrack.config import check
from jointtrack.core.backend import choose_device
from jointtrack.core.errors import InputError
from jointtrack.core.imports import importing
from jointtrack.core.movie import Movie
from jointtrack.io.point_table import is_table, read_points
from jointtrack.io.tracks import read_tracks
from jointtrack.particles.tracker import Tracker, TrackerSettings
from jointtrack.pipeline.particle_model import ParticleModel
from jointtrack.pipeline.particle_result import ParticleResult, particle_table, with_columns
from jointtrack.pipeline.particles import of_movie, of_table
from jointtrack.pipeline.record import Recorder
from jointtrack.sampling.alignment import warn_if_moving
from jointtrack.sampling.kernel import Launcher
from jointtrack.simulate.particles import Recording, simulate_particles

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings(Options):
    tracker: TrackerSettings


def check_tracking(config: dict[str, Any]) -> Settings:
    settings = check(Settings, config)
    for name in ("masks", "cell_diameter", "border"):
        if getattr(settings, name):
            raise InputError(f"{name} is an option for cells, not for tracker=particles. Leave it out.")
    return settings


def demo(seed: int) -> tuple[Movie, pd.DataFrame]:
    return simulate_particles("vesicle", Recording(snr=2, frames=50, shape=(256, 256), seed=seed))


def track(config: dict[str, Any], movie: Any, model: Any, masks: Any, truth: Any) -> ParticleResult:
    settings, recorder = check_tracking(config), Recorder()
    if movie is None or masks is not None:
        raise InputError("tracker=particles takes no masks. Give a movie or a table of points.")
    device = choose_device(settings.device)
    with recorder.stage("read"):
        model = _model(model)
        given = read_points(movie) if is_table(movie) else read(movie, settings)
        pixel_size = given.pixel_size if isinstance(given, Movie) else settings.pixel_size
        truth = None if truth is None else read_tracks(truth, pixel_size)
    if isinstance(given, Movie):
        with recorder.stage("spots"):
            source = of_movie(given, settings.tracker, model, device)
    else:
        source = of_table(given, settings.tracker.unit, settings.pixel_size, settings.frame_interval)
        _check_times(source.points.times, settings.max_gap)
        if source.units.name != "pixel" and (settings.max_step or truth is not None):
            needy = "max_step" if settings.max_step else "Scoring"
            raise InputError(
                f"{needy} needs pixels, but the table is in {source.units.name}s. Give pixel_size=."
            )
    tracker = Tracker(settings.tracker, settings.max_gap, settings.max_step, Launcher(device))
    with recorder.stage("estimate"):
        problem = tracker.pose(source.points)
        warn_if_moving(problem.offset)
    with recorder.stage("sample"):
        tracked = tracker.solve(source.points, problem, model.weights, settings.seed)
    table = particle_table(tracked, source.units, source.measurements)
    return ParticleResult(
        with_columns(table, source.others, tracked.trajectories.point) if source.others.size else table,
        table.shape[1],
        source.units,
        {**source.estimates, **asdict(tracked.parameters)},
        None if truth is None else particle_scores(table, truth),
        asdict(settings),
        recorder,
        given if isinstance(given, Movie) else None,
    )


def train(config: dict[str, Any], started: float) -> ParticleModel:
    with importing():
        from jointtrack.training.particles import run, settings

    if config["learner"].get("name") != "particles":
        raise InputError("The particle tracker has its own experiments. Train with experiment=particles.")
    return run.train(check(settings.TrainingSettings, config), started)


def _model(model: Any) -> ParticleModel:
    if isinstance(model, str | os.PathLike):
        return ParticleModel.load(os.fspath(model))
    if not isinstance(model, ParticleModel | None):
        raise InputError(f"The model is of type {type(model).__name__}. Give a particle model, or its file.")
    return model or ParticleModel()


def _check_times(times: np.ndarray, max_gap: int) -> None:
    if len(times) > 1 and (skipped := np.median(np.diff(times)) - 1) > max_gap:
        log.warning(
            "Few points can be linked: the table mostly skips %d frames at a time, and max_gap=%d. "
            "Raise max_gap, or renumber the frames.",
            skipped,
            max_gap,
        )

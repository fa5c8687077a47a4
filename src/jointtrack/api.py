"""What users call. Both front ends do too."""

import copy
import os
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge

from jointtrack.analysis.scores import score
from jointtrack.analysis.table import object_table
from jointtrack.config import check, compose
from jointtrack.core.backend import choose_device
from jointtrack.core.errors import InputError
from jointtrack.core.movie import Movie
from jointtrack.evaluation import as_truth
from jointtrack.io.movie import read_masks, read_movie
from jointtrack.pipeline.model import BUNDLED, Model
from jointtrack.pipeline.record import Recorder
from jointtrack.pipeline.result import Result, spare_sources
from jointtrack.pipeline.tracking import Count, Device, Positive, Tracking, TrackingOptions
from jointtrack.sampling.kernel import Launcher


@dataclass(frozen=True)
class TrackSettings(TrackingOptions):
    """See conf/track.yaml."""

    input: str | None
    output: str | None
    overwrite: bool
    model: str | None
    masks: str | None
    truth: str | None
    device: Device
    axes: str | None
    channel: Count | None
    pixel_size: Positive | list[Positive] | None
    frame_interval: Positive | None
    cell_diameter: Annotated[float, Ge(2)] | None


def track(
    movie: Any, model: Any = None, masks: Any = None, seed: int = 0, truth: Any = None, **options: Any
) -> Result:
    """Segment and track a movie, or link given masks.

    Args:
        movie: A TIFF stack or folder, or a NumPy, torch, zarr or dask array. May be None if there are masks.
        model: A `Model` or its file; by default the bundled one, which knows simulated nuclei only.
        masks: Label images to link, in the same forms as the movie.
        seed: The same seed gives the same result.
        truth: A Cell Tracking Challenge truth folder to score against.
        options: Any option of conf/track.yaml, such as `border=25` or `tracker={"samples": 50}`.
    """
    given = {"input": movie, "model": model, "masks": masks, "truth": truth}
    paths = {name: value for name, value in given.items() if isinstance(value, str | os.PathLike)}
    return track_with(_settings({**options, **paths, "seed": seed}), movie, model, masks, truth)


def segment(movie: Any, model: Any = None, **options: Any) -> np.ndarray:
    """The detector's own masks, frame by frame. Arguments are as for `track`."""
    settings = _settings(options)
    return segment_with(settings, read(movie, settings), model)


def train(data: str | Path, minutes: float = 10, **options: Any) -> Model:
    """Train on a folder in Cell Tracking Challenge layout.

    Args:
        data: The folder.
        minutes: Bounds the whole run, unless `steps` is given.
        options: Any option of conf/train.yaml, such as `output="run"` or `**{"data.train": ["01"]}`.
    """
    started = time.monotonic()
    return train_with(compose("train", values={**options, "data.root": data, "minutes": minutes}), started)


def train_with(config: dict[str, Any], started: float) -> Model:
    from jointtrack.training import run, settings  # Lightning and kornia take seconds to import

    checked = check(settings.TrainingSettings, config)
    if checked.output is not None:
        spare_sources(checked.output, config)
    return run.train(checked, started)


def _settings(options: dict[str, Any]) -> TrackSettings:
    if written := {"output", "overwrite"} & set(options):
        raise InputError(
            f"{min(written)} is no option here. Call result.save(folder, overwrite) on the result."
        )
    return check(TrackSettings, compose("track", values=options))


def read(movie: Any, settings: TrackSettings) -> Movie:
    return read_movie(movie, settings.axes, settings.channel, settings.pixel_size, settings.frame_interval)


def _model(model: Any, settings: TrackSettings) -> Model:
    """On the chosen device. The caller's stays as it is."""
    model = BUNDLED if model is None else model
    if not isinstance(model, Model | str | os.PathLike):
        raise InputError(
            f"The model is of type {type(model).__name__}. Give a Model, or the path of a model.pt."
        )
    device = choose_device(settings.device)
    if not isinstance(model, Model):
        model = Model.load(os.fspath(model))
    elif settings.cell_diameter or model.potentials.costs.device != device:
        model = copy.deepcopy(model)
    if settings.cell_diameter:
        model.detector.settings = replace(model.detector.settings, cell_diameter=settings.cell_diameter)
    return model.to(device)


def _tracking(model: Any, settings: TrackSettings, recorder: Recorder) -> Tracking:
    return Tracking(_model(model, settings), settings, Launcher(choose_device(settings.device)), recorder)


def _check_fit(settings: TrackSettings, shape: tuple[int, ...]) -> None:
    if 2 * settings.border >= min(shape[-2:]):
        raise InputError(f"border={settings.border} leaves nothing of frames of {shape}. Give a smaller one.")
    if settings.cell_diameter and settings.cell_diameter > max(shape[-2:]):
        raise InputError(
            f"cell_diameter={settings.cell_diameter:g} is larger than frames of {shape}. Give it in pixels."
        )


def segment_with(settings: TrackSettings, movie: Movie, model: Any) -> np.ndarray:
    _check_fit(settings, movie.shape)
    tracking = _tracking(model, settings, Recorder(quiet=True))
    return tracking.segment(tracking.model.detector.maps(movie), movie.shape)


def _read_masks(masks: Any, movie: Movie | None, settings: TrackSettings) -> Movie:
    """With the movie's calibration, or the options'."""
    labels = read_masks(masks, settings.axes and settings.axes.upper().replace("C", ""))
    calibrated = movie or read_movie(labels, None, None, settings.pixel_size, settings.frame_interval)
    return replace(labels, pixel_size=calibrated.pixel_size, frame_interval=calibrated.frame_interval)


def track_with(settings: TrackSettings, movie: Any, model: Any, masks: Any, truth: Any) -> Result:
    if movie is None and masks is None:
        raise InputError("There is nothing to track. Give a movie, masks or both.")
    recorder = Recorder()
    with recorder.stage("read"):
        movie = None if movie is None else read(movie, settings)
        masks = None if masks is None else _read_masks(masks, movie, settings)
        truth = None if truth is None else as_truth(truth)
        tracking = _tracking(model, settings, recorder)
    source = movie or masks
    _check_fit(settings, source.shape)
    if truth is not None and (len(truth.markers), truth.markers[0].shape) != (
        len(source.frames),
        source.shape,
    ):
        raise InputError(
            f"The truth has {len(truth.markers)} frames of {truth.markers[0].shape}, but the input has "
            f"{len(source.frames)} of {source.shape}. Give the truth of this movie."
        )

    tracked = tracking.of_movie(movie) if masks is None else tracking.of_masks(masks, movie)
    with recorder.stage("measure"):
        calibration = source.pixel_size, source.frame_interval
        table = object_table(
            tracked.objects,
            tracked.piece,
            tracked.lineage,
            len(source.shape),
            movie,
            tracked.columns,
            *calibration,
        )
    scores = None if truth is None else score(tracked.masks, tracked.lineage, truth)
    return Result(tracked.masks, tracked.lineage, table, scores, asdict(settings), recorder, source.digits)

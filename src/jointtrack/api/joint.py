"""The joint tracker, from a composed config."""

import copy
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from jointtrack.api.fingerprint import fingerprint
from jointtrack.api.inputs import Options, open_inputs, read, read_cells
from jointtrack.config import check
from jointtrack.core.backend import choose_device
from jointtrack.core.errors import InputError
from jointtrack.core.frames import Frames, LazyArray
from jointtrack.core.imports import importing
from jointtrack.core.movie import Movie
from jointtrack.core.truth import Truth
from jointtrack.detect.sizing import suited
from jointtrack.pipeline.model import BUNDLED, BUNDLED_LINKING, Model
from jointtrack.pipeline.record import Recorder
from jointtrack.pipeline.result import Result
from jointtrack.pipeline.tracking import Tracking, TrackingOptions
from jointtrack.pipeline.windows.folder import windows_folder
from jointtrack.pipeline.windows.plan import plan
from jointtrack.pipeline.windows.stream import Stream
from jointtrack.sampling.kernel import Launcher
from jointtrack.simulate.cells import simulate


@dataclass(frozen=True)
class Settings(Options, TrackingOptions):
    pass


def check_tracking(config: dict[str, Any]) -> Settings:
    return check(Settings, config)


def demo(seed: int) -> tuple[Movie, Truth]:
    return simulate("cells", seed)


def track(config: dict[str, Any], movie: Any, model: Any, masks: Any, truth: Any) -> Result:
    settings, recorder = check_tracking(config), Recorder()
    with recorder.stage("read"):
        movie, masks, truth, pins = read_cells(settings, movie, masks, truth)
        steps = tracking(BUNDLED_LINKING if model is None and masks else model, settings, recorder)
    steps = steps if masks else _suited(steps, movie, settings)
    if len(windows := plan((movie or masks).frames.shape, settings.window, settings.max_gap)) > 1:
        tracked = Stream(steps, movie, masks).track(windows, _windows_folder(config, settings))
    else:
        with recorder.stage("read"):
            movie, masks = (source and source.held() for source in (movie, masks))
        tracked = steps.of_masks(masks, movie) if masks else steps.of_movie(movie)
    return Result.of(tracked, movie or masks, movie, truth, settings, recorder, pins)


def _windows_folder(config: dict[str, Any], settings: Settings) -> Path | None:
    """Only a run from files to files can be taken up again, also with other pins or another truth."""
    opened = open_inputs(settings) if settings.output else []
    config = config | {"pins": None, "truth": None}
    return windows_folder(str(settings.output), fingerprint(config, opened)) if opened else None


def segment(config: dict[str, Any], movie: Any, model: Any) -> Frames:
    settings = check_tracking(config)
    movie = read(movie, settings, lazily=True)
    steps = _suited(tracking(model, settings, Recorder(quiet=True)), movie, settings)
    parts = [steps.segment(steps.model.detector.maps(part), part.shape) for part in movie.parts()]
    return LazyArray.spliced([(masks, range(len(masks))) for masks in parts])


def train(config: dict[str, Any], started: float, movie: Any = None, labels: Any = None) -> Model:
    with importing():
        from jointtrack.training import run, settings

    return run.train(check(settings.TrainingSettings, config), started, movie, labels)


def tracking(model: Any, settings: Settings, recorder: Recorder) -> Tracking:
    return Tracking(_model(model, settings), settings, Launcher(choose_device(settings.device)), recorder)


def _suited(steps: Tracking, movie: Movie, settings: Settings) -> Tracking:
    with steps.recorder.stage("size"):
        detector = suited(steps.model.detector, movie, settings.cell_diameter, steps.launcher)
    steps.recorder.notes["cell_diameter_px"] = detector.settings.cell_diameter
    return replace(steps, model=replace(steps.model, detector=detector))


def _model(model: Any, settings: Settings) -> Model:
    """On the chosen device. The caller's stays as it is."""
    model = BUNDLED if model is None else model
    if not isinstance(model, Model | str | os.PathLike):
        raise InputError(
            f"The model is of type {type(model).__name__}. Give a Model, or the path of a model.pt."
        )
    device = choose_device(settings.device)
    if not isinstance(model, Model):
        model = Model.load(os.fspath(model))
    elif model.potentials.costs.device != device:
        model = copy.deepcopy(model)
    return model.to(device)

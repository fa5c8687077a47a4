"""A whole training run of Conservation Tracking."""

import logging
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import torch

from jointtrack.conservation.highs import Highs
from jointtrack.core.backend import choose_device
from jointtrack.core.errors import InputError
from jointtrack.core.movie import Movie
from jointtrack.detect.pixels import FOREST
from jointtrack.io.folder import growing
from jointtrack.io.marks import read_examples, read_strokes
from jointtrack.io.movie import read_training_movie
from jointtrack.pipeline.conservation import Conservation
from jointtrack.pipeline.conservation_model import ConservationModel
from jointtrack.pipeline.record import Recorder
from jointtrack.pipeline.stored import model_file
from jointtrack.training.budget import Budget
from jointtrack.training.conservation.forests import Examples, grow_forests, single_diameter
from jointtrack.training.conservation.marks import marked_examples, stroked_detector
from jointtrack.training.conservation.settings import Settings
from jointtrack.training.conservation.truth import Matched
from jointtrack.training.conservation.weights_stage import learn_weights
from jointtrack.training.data import load_sequences
from jointtrack.training.detector_stage import prepare_detector, train_detector
from jointtrack.training.output import tensorboard, write_tracker
from jointtrack.training.stage import Run
from jointtrack.training.validation import mean_scores
from jointtrack.training.windows import windows

log = logging.getLogger(__name__)

_DETECTOR, _MAPS, _WEIGHTS = 0.6, 0.3, 0.5  # shares of the time that is left when each starts


def train(settings: Settings, started: float) -> ConservationModel:
    """`minutes` count from `started`, on `time.monotonic`."""
    budget, data = Budget(settings.steps, started + 60 * settings.minutes), settings.data
    settings.require_every_part()
    if settings.detector.network != FOREST:
        raise InputError("Conservation Tracking trains only the pixel forest. Use detector=forest.")
    if data.cell_diameter and not data.strokes:
        raise InputError("data.cell_diameter goes with data.strokes. Leave it out: outlines show the size.")
    device, recorder = choose_device(settings.device), Recorder()
    output = settings.output
    with growing(output, settings.overwrite, for_model=True) if output else nullcontext() as folder:
        logger = tensorboard(folder)
        if data.strokes or data.examples:
            if data.root is None:
                raise InputError("data.root is not set. Give the movie that the marks were made on.")
            with recorder.stage("forests"):
                movie = read_training_movie(data.root, data)
                model = from_marks(movie, data.strokes, data.examples, settings)
        else:
            with recorder.stage("read"):
                run = Run(settings, load_sequences(data, settings.seed), device, folder, logger)
            with torch.random.fork_rng([]), Highs() as highs:
                torch.manual_seed(settings.seed)
                model = _from_truth(run, settings, budget, recorder, highs)
        if folder and logger:
            write_tracker(folder, logger, settings, recorder, model, parameters=model.parameters)
    return model


def _tracker(start: ConservationModel, settings: Settings, highs: Highs) -> Conservation:
    """The config's parameters move into the model, where learning may change them."""
    given = settings.tracker.given()
    model = replace(start, parameters=start.parameters | given, record={"held_back": {}})
    return Conservation(model, replace(settings.tracker, **dict.fromkeys(given)), highs)  # type: ignore[arg-type]


def _learn_forests(tracker: Conservation, examples: list[Examples], seed: int) -> None:
    model = tracker.model
    model.classifiers = model.classifiers | grow_forests(tracker, examples, seed)
    model.single = single_diameter(examples) or model.single


def from_marks(movie: Movie, strokes: Any, examples: Any, settings: Settings) -> ConservationModel:
    """What there are no marks for comes from `init`, or else is left to the rules."""
    start = ConservationModel.load(settings.init) if settings.init else None
    if strokes is not None and "detector" in settings.stages:
        data = settings.data
        diameter = data.cell_diameter or (start.detector.settings.cell_diameter if start else None)
        painted = read_strokes(strokes, movie, data.axes, data.channel)
        detector = stroked_detector(movie, painted, settings, diameter)
        # Strokes keep clear of a cell's very edge, so the forest does too.
        start = replace(start, detector=detector) if start else ConservationModel(detector, {"r_dilate": 1})
    if start is None:
        raise InputError("The examples need detections. Give data.strokes, or a model as init.")
    tracker = _tracker(start, settings, Highs())
    if examples is not None and "potentials" in settings.stages:
        most = tracker.parameters(start.detector.settings.cell_diameter, movie.spacing).max_count
        marked = marked_examples(tracker, movie, read_examples(examples, movie, most))
        _learn_forests(tracker, marked, settings.seed)
    return tracker.model


def _from_truth(
    run: Run, settings: Settings, budget: Budget, recorder: Recorder, highs: Highs
) -> ConservationModel:
    start = ConservationModel.load(settings.init) if settings.init else None
    detector = prepare_detector(run, start.detector if start else None).to(run.device)
    tracker = _tracker(start or ConservationModel(detector), settings, highs)
    model = tracker.model
    if "detector" in settings.stages:
        with recorder.stage("detector"):
            train_detector(detector, run, budget.share(_DETECTOR))
        if erosion := detector.settings.options.get("erosion"):
            model.parameters.setdefault("r_dilate", round(erosion * detector.settings.cell_diameter))
    with recorder.stage("detections"):
        earlier = model_file(settings.init).parent if settings.init else None
        parts = windows(detector, run, earlier, budget.share(_MAPS))
        found = [(part, tracker.detect(part.maps, part.sequence.movie, part.frames)) for part in parts]
    held_back = [pair for pair in found if pair[0].is_held_back]
    if "potentials" in settings.stages:
        with recorder.stage("forests"):
            seen = [Matched.of(d, w.truth, w.sequence.margin) for w, d in found if not w.is_held_back]
            if not any(matched.count.any() for matched in seen):
                raise InputError(
                    "No detection holds a marked cell. Check tracker.threshold, s_min and s_max."
                )
            _learn_forests(tracker, [matched.examples() for matched in seen], settings.seed)
        if settings.learner.steps and budget.progress(0) == 1:
            log.warning("No time is left to learn the weights, so they stay as given. Raise minutes.")
        elif settings.learner.steps:
            with recorder.stage("weights"):
                unseen = [Matched.of(d, w.truth, w.sequence.margin) for w, d in held_back]
                learn_weights(tracker, seen, unseen, settings, run.logger, budget.share(_WEIGHTS))
    with recorder.stage("validation"):
        model.record["held_back"] = mean_scores(
            (tracker.track(detected, part.sequence.margin), part) for part, detected in held_back
        )
    detector.cpu()
    return model

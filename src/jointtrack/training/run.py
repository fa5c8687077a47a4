"""A whole training run."""

import time
from contextlib import nullcontext
from typing import Any

import torch

from jointtrack.core.backend import choose_device
from jointtrack.core.errors import InputError
from jointtrack.core.progress import watching
from jointtrack.joint.potentials import Potentials
from jointtrack.joint.sampler.sweep import sweep_with
from jointtrack.pipeline.model import Model
from jointtrack.pipeline.record import Recorder
from jointtrack.pipeline.stored import model_file
from jointtrack.training.budget import Budget
from jointtrack.training.checkpoints import training_folder
from jointtrack.training.confidence_stage import learn_confidence
from jointtrack.training.data import load_sequences
from jointtrack.training.detector_stage import prepare_detector, train_detector
from jointtrack.training.labelled import labelled_sequence, learn_from_labels
from jointtrack.training.output import tensorboard, write_tracker
from jointtrack.training.potentials_stage import learn_by_loss_decrease, learn_cuts, learn_terms
from jointtrack.training.sampler_log import log_sampler
from jointtrack.training.sequences import longest_step
from jointtrack.training.settings import TrainingSettings
from jointtrack.training.stage import Run
from jointtrack.training.validation import mean_scores
from jointtrack.training.windows import windows

# Shares of the time that is left when each starts.
_DETECTOR, _MAPS, _LOSS_DECREASE = 0.78, 0.2, 0.45
_LEAST_MAX_STEP = 1.5  # cell diameters
_LATER_STAGES = 45  # seconds that a short run keeps for them, since compiling may fall there


def train(
    settings: TrainingSettings, started: float | None = None, movie: Any = None, labels: Any = None
) -> Model:
    """`minutes` count from `started`, on `time.monotonic`. Arrays may replace data.root and data.labels."""
    data = settings.data
    movie, labels = data.root if movie is None else movie, data.labels if labels is None else labels
    budget = Budget(settings.steps, (started or time.monotonic()) + 60 * settings.minutes)
    if labels is not None and (movie is None or "detector" not in settings.stages):
        raise InputError(
            "data.labels train the detector on the movie in data.root. Give that, and leave out stages."
        )
    if labels is None:
        settings.require_every_part()
    if settings.learner.for_masks and (data.root or settings.learner.steps):
        raise InputError("learner.for_masks needs exact masks, from data.simulated, and learner.steps=0.")
    sweep_with(*settings.tracker.moves)  # refuses an unknown one now, not after the detector has trained
    device, recorder = choose_device(settings.device), Recorder()
    with training_folder(settings) as (folder, checkpoints):
        with recorder.stage("read"):
            sequences = (
                load_sequences(data, settings.seed)
                if labels is None
                else [labelled_sequence(movie, labels, data)]
            )
        logger = tensorboard(folder)
        run = Run(settings, sequences, device, folder, logger, checkpoints)
        timed = watching("training", lambda: budget.progress(0)) if budget.steps is None else nullcontext()
        with timed, torch.random.fork_rng([]):
            torch.manual_seed(settings.seed)
            model = (_stages if labels is None else learn_from_labels)(run, budget, recorder)
        model.to(torch.device("cpu"))
        if folder and logger:
            write_tracker(folder, logger, settings, recorder, model)
    return model


def _stages(run: Run, budget: Budget, recorder: Recorder) -> Model:
    settings = run.settings
    start = Model.load(settings.init) if settings.init else None
    detector = prepare_detector(run, start.detector if start else None)
    if start and "potentials" not in settings.stages:
        model = start
    else:
        max_step = max(longest_step(run.sequences) / detector.settings.cell_diameter, _LEAST_MAX_STEP)
        record = {"detector_steps": start.record["detector_steps"]} if start else {}
        model = Model(detector, Potentials(settings.learner.potentials), max_step, record)
    model.to(run.device)

    if "detector" in settings.stages:
        share = min(_DETECTOR, max(1 - _LATER_STAGES / max(budget.deadline - time.monotonic(), 1), 0.4))
        with recorder.stage("detector"):
            model.record["detector_steps"] = train_detector(model.detector, run, budget.share(share))
    with recorder.stage("maps"):
        earlier = model_file(settings.init).parent if settings.init else None
        parts = windows(model.detector, run, earlier, budget.share(_MAPS))
    if "potentials" in settings.stages:
        with recorder.stage("logistic"):
            seen = [part for part in parts if not part.is_held_back]
            model.record |= learn_terms(model, seen, run)
            learn_cuts(model, seen, run)
        with recorder.stage("loss decrease"):
            if settings.learner.steps:
                rest = budget.share(_LOSS_DECREASE, settings.learner.steps)
                model.record |= learn_by_loss_decrease(model, parts, run, rest)
        with recorder.stage("confidence"):
            if settings.learner.confidence:
                model.confidence = learn_confidence(model, settings.learner.confidence, parts, run)
    with recorder.stage("validation"):
        held_back = [part for part in parts if part.is_held_back]
        model.record["held_back"] = mean_scores((run.track(model, part), part) for part in held_back)
        if parts:
            log_sampler(model, (held_back or parts)[0], run)
    return model

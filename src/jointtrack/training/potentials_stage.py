"""The second stage: learn the potentials from the detector's maps."""

import logging
import time
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from jointtrack.analysis.scores import score
from jointtrack.core.errors import InputError
from jointtrack.joint.potentials import KINDS
from jointtrack.pipeline.cells import find_candidates
from jointtrack.pipeline.model import Model
from jointtrack.pipeline.record import Recorder
from jointtrack.pipeline.tracking import Tracking, TrackingOptions
from jointtrack.sampling.kernel import Launcher
from jointtrack.training.budget import Budget
from jointtrack.training.logistic import BalancedBatches, Examples, LogisticTraining, adapt, labelled
from jointtrack.training.loss_decrease import LossDecreaseTraining
from jointtrack.training.matching import Matching, Window
from jointtrack.training.stage import Run
from jointtrack.training.steps import Lesson, Steps

log = logging.getLogger(__name__)

_MOST_STEPS = 40_000  # of the sampler, to learn from


def _tracking(model: Model, run: Run, border: int = 0) -> Tracking:
    settings = run.settings
    options = TrackingOptions(settings.tracker, True, border, settings.seed, None, settings.max_gap, True)
    return Tracking(model, options, Launcher(run.device), Recorder(quiet=True))


def learn_terms(model: Model, windows: list[Window], run: Run) -> dict[str, Any]:
    """Logistic training. Returns what the data say about the tables and about divisions."""
    learner, potentials = run.settings.learner, model.potentials
    limits = run.settings.tracker.limits(model.max_step, run.settings.max_gap)
    batches, kept, possible = [], 0, 0
    for window in windows:
        candidates = find_candidates(model.detector, window.maps, Launcher(run.device))
        matching = Matching(window, candidates)
        found, edges = labelled(candidates, matching, potentials, limits)
        batches += found
        kept, possible = kept + edges, possible + matching.possible_edges()
    if not kept:
        raise InputError("The detector finds no true cell in two frames running. Train it for longer.")
    examples = {}
    for kind in [*KINDS, "motion"]:
        parts = [part for name, part in batches if name == kind]
        none = Examples(
            torch.zeros(0, len(learner.potentials.features.get(kind, "ps"))), torch.zeros(0).bool()
        )
        examples[kind] = Examples(
            *map(torch.cat, zip(*((p.features, p.on) for p in parts or [none]), strict=True))
        )
    if not examples["division"].on.any():
        log.warning("The training frames show no division, so this model will find none.")
    adapt(potentials.cpu(), examples)
    data = BalancedBatches(examples, potentials.settings.features, run.settings.seed)
    run.fit(
        LogisticTraining(potentials, data, learner.prior, learner.logistic_steps),
        data,
        max_steps=learner.logistic_steps,
    )
    model.to(run.device)
    return {"true_edges_kept": kept / possible, "true_divisions": int(examples["division"].on.sum())}


def learn_by_loss_decrease(model: Model, windows: list[Window], run: Run, budget: Budget) -> dict[str, Any]:
    """Returns the steps reached and kept; none if there is no time, or no held-back frame to choose by."""
    learner, tracking, rng = (
        run.settings.learner,
        _tracking(model, run),
        np.random.default_rng(run.settings.seed),
    )
    checked: list[Lesson] = []
    batches: list[Steps] = []
    preparation = budget.share(0.6)
    for window in sorted(windows, key=lambda window: not window.is_held_back):
        if budget.steps is None and time.monotonic() > preparation.deadline:
            break
        lesson = Lesson(
            window, tracking.tracker(find_candidates(model.detector, window.maps, tracking.launcher))
        )
        if window.is_held_back:
            checked.append(lesson)
        else:
            batches += lesson.batches(learner.batch_size, _MOST_STEPS // len(windows), rng)
    if not (checked and batches):
        return {"loss_decrease_steps": 0, "loss_decrease_kept": 0}

    def held_back_loss() -> float:
        return sum(lesson.loss_now() for lesson in checked)

    module = LossDecreaseTraining(
        model.potentials, learner.optimizer, learner.lr, held_back_loss, learner.check_every, budget
    )
    order = rng.integers(len(batches), size=(learner.steps, 4))
    data = [batches if learner.optimizer == "line_search" else [batches[i] for i in some] for some in order]
    run.fit(module, data, max_steps=learner.steps)
    model.to(run.device)
    return {"loss_decrease_steps": module.global_step, "loss_decrease_kept": module.kept_step}


def held_back_scores(model: Model, windows: list[Window], run: Run) -> dict[str, float]:
    """TRA and SEG of the whole tracker, averaged over windows. SEG is on silver masks if there are any."""
    scores = []
    for window in windows:
        tracked = _tracking(model, run, window.sequence.margin).of_maps(
            window.maps, window.sequence.movie.shape
        )
        truth = replace(window.truth, gold=window.truth.silver or window.truth.gold)
        scores.append(score(tracked.masks, tracked.lineage, truth))
    values = {name: [s[name] for s in scores if name in s] for name in ("TRA", "SEG")}
    return {name: float(np.mean(found)) for name, found in values.items() if found}

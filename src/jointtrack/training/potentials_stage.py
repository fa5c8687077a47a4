"""The second stage: learn the potentials from the detector's maps."""

import logging
import time
from dataclasses import replace
from typing import Any

import numpy as np

from jointtrack.analysis.scores import score
from jointtrack.joint.features import Appearance
from jointtrack.joint.potentials import COSTS, KINDS, Potentials
from jointtrack.pipeline.cells import find_candidates
from jointtrack.pipeline.model import BUNDLED, Model
from jointtrack.pipeline.record import Recorder
from jointtrack.pipeline.tracking import Tracking, TrackingOptions
from jointtrack.sampling.kernel import Launcher
from jointtrack.training.budget import Budget
from jointtrack.training.logistic import (
    BalancedBatches,
    Examples,
    LogisticTraining,
    adapt,
    labelled,
    labelled_cells,
)
from jointtrack.training.loss_decrease import LossDecreaseTraining
from jointtrack.training.matching import Crowded, Matching, Window
from jointtrack.training.stage import Run
from jointtrack.training.steps import Lesson, Steps

log = logging.getLogger(__name__)

_MOST_STEPS = 40_000  # of the sampler, to learn from
_FEWEST_RIGHT, _FEWEST_WRONG = 3, 20  # examples, to learn a term from
_FEWEST_MERGES = 50
_NEVER = 100.0  # a cost


def _tracking(model: Model, run: Run, border: int = 0) -> Tracking:
    settings = run.settings
    options = TrackingOptions(settings.tracker, True, border, settings.seed, None, settings.max_gap, True)
    return Tracking(model, options, Launcher(run.device), Recorder(quiet=True))


def _make_up_for(kind: str, potentials: Potentials, examples: Examples) -> None:
    """Too few examples leave a term that says the same of everything. The bundled model's is better."""
    seen = f"The training frames show {examples.on.sum()} right and {(~examples.on).sum()} wrong {kind}s"
    bundled, settings = Model.load(BUNDLED).potentials, potentials.settings
    if (bundled.settings.terms, bundled.settings.features[kind]) == (settings.terms, settings.features[kind]):
        log.warning("%s, too few to learn from. That part comes from the bundled model.", seen)
        potentials.terms[kind].load_state_dict(bundled.terms[kind].state_dict())
    elif kind == "division" and not examples.on.any():
        log.warning("%s, so this model will find none.", seen)
        potentials.costs.data[COSTS.index("division")] = _NEVER
    else:
        log.warning("%s, which may be too few to learn from.", seen)


def learn_terms(model: Model, windows: list[Window], run: Run) -> dict[str, Any]:
    """Logistic training. Returns what the data say about the tables and about divisions."""
    learner, potentials = run.settings.learner, model.potentials
    limits = run.settings.tracker.limits(model.max_step, run.settings.max_gap)
    limits = replace(limits, divisions=max(limits.divisions, 1))
    batches, kept, possible, merges = [], 0, 0, 0
    for window in windows:
        candidates = find_candidates(model.detector, window.maps, Launcher(run.device))
        matching = Matching(window, candidates)
        found, edges = labelled(candidates, matching, potentials, limits)
        batches += found
        kept, possible = kept + edges, possible + matching.possible_edges()
        merges += int((matching.marks > 1).sum())
    # With no merged cells to see, the term would learn that the largest union is always best.
    for crowded in map(Crowded, windows if merges < _FEWEST_MERGES else []):
        candidates = find_candidates(model.detector, crowded.maps, Launcher(run.device))
        batches.append(
            ("cell", labelled_cells(Appearance(candidates), Matching(crowded, candidates), potentials))
        )
    if not kept:
        log.warning("The detector finds no true cell in two frames running. Train it for longer, with init=.")
    examples = {
        kind: Examples.joined(part for k, part in batches if k == kind) for kind in [*KINDS, "motion"]
    }

    adapt(potentials.cpu(), examples)
    data = BalancedBatches(examples, potentials.settings.features, run.settings.seed)
    module = LogisticTraining(potentials, data, learner.prior, learner.logistic_steps)
    run.fit(module, data, max_steps=learner.logistic_steps)
    potentials.cpu()
    for kind in KINDS:
        if examples[kind].on.sum() < _FEWEST_RIGHT or (~examples[kind].on).sum() < _FEWEST_WRONG:
            _make_up_for(kind, potentials, examples[kind])
    model.to(run.device)
    divisions = int(examples["division"].on.sum())
    return {
        "true_edges_kept": kept / max(possible, 1),
        "true_divisions": divisions,
        "merged_candidates": merges,
    }


def learn_by_loss_decrease(model: Model, windows: list[Window], run: Run, budget: Budget) -> dict[str, Any]:
    """Returns the steps reached and kept; none if there is no time, or no held-back frame to choose by."""
    learner, tracking = run.settings.learner, _tracking(model, run)
    rng = np.random.default_rng(run.settings.seed)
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
        log.warning("Expected loss decrease is left out, for lack of time or of held-back frames.")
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

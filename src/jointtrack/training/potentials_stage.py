"""The second stage: learn the potentials from the detector's maps."""

import logging
import time
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from jointtrack.detect.watershed import WATERSHED
from jointtrack.joint.features import Appearance
from jointtrack.joint.neighbours import Limits
from jointtrack.joint.potentials import COSTS, CUTS, Potentials
from jointtrack.pipeline.model import BUNDLED, Model
from jointtrack.sampling.kernel import Launcher
from jointtrack.training.budget import Budget
from jointtrack.training.labels import labelled, labelled_cells, measured
from jointtrack.training.logistic import Examples, learn
from jointtrack.training.loss_decrease import LossDecreaseTraining
from jointtrack.training.matching import Crowded, Matching, Window
from jointtrack.training.stage import Run
from jointtrack.training.steps import Lesson, Steps
from jointtrack.training.validation import window_scores

log = logging.getLogger(__name__)

_MOST_STEPS = 40_000  # of the sampler, to learn from
_FEWEST_MERGES = 50
_WITHOUT_IMAGE = 0.15  # the share of transitions that are shown as if only masks had been given
_NEVER = 100.0  # a cost
_TRANSITIONS = ("link", "division")


def _blind(potentials: Potentials) -> dict[str, torch.Tensor]:
    names = potentials.settings.features
    return {
        kind: _WITHOUT_IMAGE * torch.tensor(["brightness" in name for name in names[kind]])
        for kind in _TRANSITIONS
    }


def _limits(model: Model, run: Run) -> Limits:
    limits = run.settings.tracker.limits(model.max_step, run.settings.max_gap)
    return replace(limits, divisions=max(limits.divisions, 1))


def _learn(potentials: Potentials, batches: list[tuple[str, Examples]], kinds: list[str], run: Run) -> None:
    examples = {kind: Examples.joined(part for k, part in batches if k == kind) for kind in kinds}
    bundled, names = Model.load(BUNDLED).potentials, potentials.settings.features
    lenders = {
        kind: term
        for kind, term in bundled.terms.items()
        if (bundled.settings.terms, bundled.settings.features[kind])
        == (potentials.settings.terms, names.get(kind))
    }
    learn(potentials.cpu().terms, examples, lenders, _blind(potentials), run)
    if "division" in set(kinds) - set(lenders) and not examples["division"].on.any():
        log.warning("The training frames show no division, so this model will find none.")
        potentials.costs.data[COSTS.index("division")] = _NEVER
    potentials.to(run.device)


def _fit_motion(potentials: Potentials, motion: Examples) -> None:
    potentials.cpu().motion.adapt(motion.features, motion.on)
    with torch.no_grad():  # links already pay for a track, so true motion is to cost nothing on average
        potentials.motion.bias.sub_(potentials.motion(motion.features[motion.on]).mean().nan_to_num())


def learn_terms(model: Model, windows: list[Window], run: Run) -> dict[str, Any]:
    """Logistic training of KINDS. Returns what the data say about the tables and about divisions."""
    potentials, launcher = model.potentials, Launcher(run.device)
    limits = _limits(model, run)
    batches, kept, possible, merges = [], 0, 0, 0
    for window in windows:
        candidates = window.candidates(model.detector, launcher)
        matching = Matching(window, candidates)
        found, edges = labelled(Appearance(candidates), matching, potentials, limits)
        batches += found
        kept, possible = kept + edges, possible + matching.possible_edges()
        merges += int((matching.marks > 1).sum())
    # With no merged cells to see, the term would learn that the largest union is always best.
    # The watershed floods the image, not the maps.
    can_overlay = model.detector.settings.network != WATERSHED and not run.settings.learner.for_masks
    for crowded in map(Crowded, windows if merges < _FEWEST_MERGES and can_overlay else []):
        candidates = model.detector.candidates(crowded.maps, launcher)
        batches += labelled_cells(Appearance(candidates), Matching(crowded, candidates), potentials)
    if not kept:
        log.warning("The detector finds no true cell in two frames running. Train it for longer, with init=.")
    _fit_motion(potentials, Examples.joined(part for kind, part in batches if kind == "motion"))
    _learn(potentials, batches, [kind for kind in potentials.terms if kind not in CUTS], run)
    return {
        "true_edges_kept": kept / max(possible, 1),
        "true_divisions": sum(int(part.on.sum()) for kind, part in batches if kind == "division"),
        "merged_candidates": merges,
    }


def adjust_transitions(model: Model, windows: list[Window], run: Run) -> None:
    """Move the model's links and divisions towards a few examples. They need not cover all cells."""
    potentials, batches = model.potentials, []
    for window in windows:
        candidates = model.detector.candidates(window.maps, Launcher(run.device))
        batches += labelled(
            Appearance(candidates), Matching(window, candidates), potentials, _limits(model, run)
        )[0]
    examples = {kind: Examples.joined(part for k, part in batches if k == kind) for kind in _TRANSITIONS}
    shown = {kind: part for kind, part in examples.items() if part.on.any()}
    if shown:
        learn(
            potentials.cpu().terms, shown, dict(potentials.terms), _blind(potentials), run, only_adjust=True
        )
    potentials.to(run.device)


def learn_cuts(model: Model, windows: list[Window], run: Run) -> None:
    """Logistic training of CUTS, on the cuts that the tracker asks for."""
    tracking, batches = run.tracking(model), []
    if not (kinds := [kind for kind in CUTS if kind in model.potentials.terms]):
        return
    for window in windows:
        tracker = tracking.tracker(model.detector.candidates(window.maps, tracking.launcher))
        state = tracker.cool(tracker.first_choice(tracker.problem), tracker.settings.cooling).state
        matching, asked = (
            Matching(window, tracker.candidates),
            tracker.doubts(state, np.zeros(0, int)).by_kind(),
        )
        for kind in kinds:
            grounds = asked[kind][matching.is_known[asked[kind]].all(axis=1)]
            is_two = matching.marks[grounds[:, 0]] > 1
            batches.append(
                (kind, measured(kind, tracker.graph.appearance, grounds, is_two, model.potentials))
            )
    _learn(model.potentials, batches, kinds, run)


def learn_by_loss_decrease(model: Model, windows: list[Window], run: Run, budget: Budget) -> dict[str, Any]:
    """Returns the steps reached and kept; none if there is no time, or no held-back frame to choose by."""
    learner, tracking = run.settings.learner, run.tracking(model)
    rng = np.random.default_rng(run.settings.seed)
    checked = [window for window in windows if window.is_held_back]
    batches: list[Steps] = []
    preparation = budget.share(0.4)
    for window in (window for window in windows if checked and not window.is_held_back):
        if budget.steps is None and time.monotonic() > preparation.deadline:
            break
        lesson = Lesson(window, tracking.tracker(model.detector.candidates(window.maps, tracking.launcher)))
        batches += lesson.batches(learner.batch_size, _MOST_STEPS // len(windows), rng)
    if not (checked and batches):
        log.warning("Expected loss decrease is left out, for lack of time or of held-back frames.")
        return {"loss_decrease_steps": 0, "loss_decrease_kept": 0}

    def held_back_loss() -> float:
        """Tracked afresh, since the potentials also decide what feedback asks for."""
        return sum(window_scores(run.track(model, window), window).get("AOGM", 0) for window in checked)

    # A missed cell, and one per thousand.
    noise = 10 + 0.01 * sum(len(window.truth.lineage) for window in checked)
    module = LossDecreaseTraining(
        model.potentials, learner.optimizer, learner.lr, held_back_loss, learner.check_every, budget, noise
    )
    order = rng.integers(len(batches), size=(learner.steps, 4))
    data = [batches if learner.optimizer == "line_search" else [batches[i] for i in some] for some in order]
    run.fit(module, data, max_steps=learner.steps)
    model.to(run.device)
    return {"loss_decrease_steps": module.global_step, "loss_decrease_kept": module.kept_step}

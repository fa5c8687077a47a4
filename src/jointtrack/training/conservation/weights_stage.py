"""The clips that the weights learn from, and learning them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pytorch_lightning.loggers import TensorBoardLogger

from jointtrack.conservation.problem import WEIGHTS, Flow, Problem
from jointtrack.pipeline.conservation import Conservation
from jointtrack.sampling.kernel import HOST
from jointtrack.training.budget import Budget
from jointtrack.training.conservation.forests import grow_forests
from jointtrack.training.conservation.settings import Settings
from jointtrack.training.conservation.truth import Matched
from jointtrack.training.conservation.weights import Clip, WeightLearning, errors, hinge
from jointtrack.training.fitting import fit


def clips(matched: Matched, problem: Problem, length: int) -> list[Clip]:
    """The matched frames' problem, cut into pieces of at most `length` frames."""
    frames, frame, true, found = (
        matched.detected.frames,
        matched.detected.detections.frame,
        matched.flow(problem),
        [],
    )
    for part in np.array_split(frames, math.ceil(len(frames) / length)):
        is_in = np.isin(frame, part)
        nodes, links = np.flatnonzero(is_in), np.flatnonzero(is_in[problem.source] & is_in[problem.target])
        goes_on = frame < part[-1]
        clip = replace(
            problem,
            appear=problem.appear * (frame > part[0]),
            vanish=problem.vanish * goes_on,
            can_divide=problem.can_divide & goes_on,
        ).select(nodes, links)
        found.append(
            Clip(clip, clip.conserved(Flow(true.count[nodes], true.divides[nodes], true.moved[links])))
        )
    return [clip for clip in found if len(clip.problem)]


def _as_if_unseen(tracker: Conservation, seen: Sequence[Matched], seed: int) -> list[Problem]:
    """Forests are too sure of their own examples, so each half of the field is judged by the other's."""
    places = [matched.detected.detections.position[:, -1] for matched in seen]
    middle, judged = np.median(np.concatenate(places)), []
    for side in (False, True):
        examples = [matched.examples((x > middle) == side) for matched, x in zip(seen, places, strict=True)]
        model = replace(tracker.model, classifiers=grow_forests(tracker, examples, seed))
        judged.append([replace(tracker, model=model).problem(m.detected, m.margin) for m in seen])
    return [
        replace(
            by_left,
            count=np.where(x[:, None] > middle, by_left.count, by_right.count),
            division=np.where(x[:, None] > middle, by_left.division, by_right.division),
        )
        for by_left, by_right, x in zip(*judged, places, strict=True)
    ]


def learn_weights(
    tracker: Conservation,
    seen: Sequence[Matched],
    unseen: Sequence[Matched],
    settings: Settings,
    logger: TensorBoardLogger | None,
    budget: Budget,
) -> None:
    """Give the tracker's model new weights, unless the old ones make as few errors on the unseen frames."""
    learner, model, highs = settings.learner, tracker.model, tracker.highs
    problems = _as_if_unseen(tracker, seen, settings.seed)
    taught = [clip for pair in zip(seen, problems, strict=True) for clip in clips(*pair, learner.clip)]
    start, steps = tracker.weights(), settings.steps or learner.steps
    module = WeightLearning(taught, start, learner.lr, steps, budget, highs)
    rng = np.random.default_rng(settings.seed)
    order = np.concatenate([rng.permutation(len(taught)) for _ in range(math.ceil(steps / len(taught)))])
    fit(module, order.tolist(), device=HOST.device, logger=logger, log_every_n_steps=1)
    is_better = not np.array_equal(module.best, start)
    if checked := [c for m in unseen for c in clips(m, tracker.problem(m.detected, m.margin), learner.clip)]:
        losses = model.record["held_back_loss"] = {
            loss.__name__: {"before": loss(checked, start, highs), "after": loss(checked, module.best, highs)}
            for loss in (errors, hinge)
        }
        is_better = losses["errors"]["after"] < losses["errors"]["before"]
    model.parameters |= dict(zip(WEIGHTS, (module.best if is_better else start).tolist(), strict=True))
    model.record |= {"weight_steps": module.global_step, "learned_weights_kept": bool(is_better)}

"""Structured learning of the five weights.

The energy is w · φ(y), with φ the unweighted terms of a flow y. The truth y* should be cheaper than any other
flow by that flow's loss Δ, so Adam lowers the structured hinge

    max over y of  Δ(y) + w · φ(y*) − w · φ(y).

Δ has the form of an energy, so the tracker's own solver finds that y.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor, nn

from jointtrack.conservation.highs import Highs
from jointtrack.conservation.problem import WEIGHTS, Flow, Problem
from jointtrack.conservation.solver import solve
from jointtrack.training.budget import Budget
from jointtrack.training.conservation.truth import loss_against

_LEAST, _MOST = 0.01, 1000.0
_CHECKS = 5


@dataclass(frozen=True)
class Clip:
    """A few frames' problem without its weights, and their true flow."""

    problem: Problem
    true: Flow

    @property
    def loss(self) -> Problem:
        return loss_against(self.problem, self.true)


def _rounded(problem: Problem, highs: Highs) -> Flow:
    """The relaxation is near enough to learn from."""
    solution = solve(problem, highs, gap=np.inf)
    if solution.status == "interrupted":
        raise KeyboardInterrupt
    return solution.flow


def errors(clips: Sequence[Clip], weights: np.ndarray, highs: Highs) -> float:
    """The loss Δ of tracking with these weights, per detection."""
    total = sum(clip.loss.energy(_rounded(clip.problem.weighted(weights), highs)) for clip in clips)
    return total / sum(len(clip.problem) for clip in clips)


def _margin(clip: Clip, weights: np.ndarray, highs: Highs) -> tuple[float, np.ndarray]:
    """Δ(y) and φ(y*) − φ(y), for the y at which the hinge has its maximum."""
    problem, loss = clip.problem, clip.loss
    rival = _rounded(problem.weighted(weights) - loss, highs)
    return loss.energy(rival), problem.terms(clip.true) - problem.terms(rival)


def hinge(clips: Sequence[Clip], weights: np.ndarray, highs: Highs) -> float:
    """Per detection. It is an upper bound on `errors`."""
    margins = (_margin(clip, weights, highs) for clip in clips)
    total = sum(max(loss + float(weights @ difference), 0) for loss, difference in margins)
    return total / sum(len(clip.problem) for clip in clips)


class WeightLearning(pl.LightningModule):
    """A batch is the number of a clip. `best` holds the weights with the fewest `errors` at any check."""

    def __init__(
        self, clips: Sequence[Clip], start: np.ndarray, lr: float, steps: int, budget: Budget, highs: Highs
    ) -> None:
        super().__init__()
        self.clips, self.lr, self.steps, self.budget, self.highs = clips, lr, steps, budget, highs
        self.log_weights = nn.Parameter(torch.tensor(start, dtype=torch.float64).clamp(min=_LEAST).log())
        self.best, self.fewest, self.checks = start, errors(clips, start, highs), 0

    def weights(self) -> Tensor:
        return self.log_weights.exp().clamp(_LEAST, _MOST)

    def training_step(self, batch: int) -> Tensor:
        loss, difference = _margin(self.clips[batch], self.weights().detach().numpy(), self.highs)
        size = sum(len(clip.problem) for clip in self.clips) / len(self.clips)
        hinge = (loss + self.weights() @ torch.from_numpy(difference)).relu() / size
        self.log("weights/hinge", hinge)
        self.log_dict({f"weights/{name}": w for name, w in zip(WEIGHTS, self.weights(), strict=True)})
        return hinge

    def on_train_batch_end(self, *_: Any) -> None:
        progress = max(self.global_step / self.steps, self.budget.progress(self.global_step))
        self.trainer.optimizers[0].param_groups[0]["lr"] = self.lr * (1 - progress)
        if progress * _CHECKS >= self.checks + 1:
            weights, self.checks = self.weights().detach().numpy(), int(progress * _CHECKS)
            if (found := errors(self.clips, weights, self.highs)) < self.fewest:
                self.best, self.fewest = weights, found
            if self.logger:
                self.logger.log_metrics({"weights/errors": found}, self.global_step)
        self.trainer.should_stop = progress >= 1

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam([self.log_weights], self.lr, betas=(0.7, 0.99))

"""Learning by expected loss decrease (section 5.3)."""

import copy
from collections.abc import Callable
from typing import Literal

import pytorch_lightning as pl
import torch
from torch import Tensor

from jointtrack.joint.potentials import Potentials
from jointtrack.training.budget import Budget
from jointtrack.training.line_search import BacktrackingDescent
from jointtrack.training.steps import Steps, energies

Optimizer = Literal["adam", "line_search"]
_SCALAR_SPEED = 5  # the few costs can be learned from few steps; the terms' many weights cannot


def expected_gain(energy: Tensor, gain: Tensor, step: Tensor, steps: int) -> Tensor:
    """(5.10) for each step, which also offers NoChange, with no energy and no gain:

    g = Σ_proposals gain · exp(−energy) / (1 + Σ_proposals exp(−energy))
    """
    zeros = energy.new_zeros(steps)
    top = zeros.scatter_reduce(0, step, -energy.detach(), "amax")
    weight = torch.exp(-energy - top[step])
    return zeros.index_add(0, step, weight * gain) / torch.exp(-top).index_add(0, step, weight)


class LossDecreaseTraining(pl.LightningModule):
    """Maximises (5.11). A training batch is a list of `Steps`.

    Learning is noisy, so the potentials end as they were at the check that had the lowest `held_back_loss`,
    and the first check comes before any learning. A later one must gain more than `noise`.
    """

    def __init__(
        self,
        potentials: Potentials,
        optimizer: Optimizer,
        lr: float,
        held_back_loss: Callable[[], float],
        check_every: int,
        budget: Budget,
        noise: float = 10,
    ) -> None:
        super().__init__()
        self.potentials, self.optimizer, self.lr, self.budget = potentials, optimizer, lr, budget
        self.held_back_loss, self.check_every, self.noise = held_back_loss, check_every, noise
        self.checks: list[tuple[float, int, dict]] = []

    def configure_optimizers(self) -> torch.optim.Optimizer:
        if self.optimizer == "line_search":
            return BacktrackingDescent(self.parameters(), self.lr)
        potentials = self.potentials
        scalars = [potentials.costs, *potentials.motion.parameters()]
        groups: list[dict] = [
            {"params": [*potentials.terms.parameters(), potentials.weights]},
            {"params": scalars, "lr": _SCALAR_SPEED * self.lr},
        ]
        return torch.optim.Adam(groups, self.lr)

    def gain(self, steps: Steps) -> Tensor:
        # The gradient of plain indexing is added up in an order that depends on the threads.
        values = energies(self.potentials, steps.evidence, steps.relief).index_select(0, steps.variable)
        change = steps.change * values
        energy = torch.zeros_like(steps.gain).index_add(0, steps.proposal, change)
        return expected_gain(energy, steps.gain, steps.step, steps.count)

    def training_step(self, batch: list[Steps]) -> Tensor:
        gain = torch.cat([self.gain(steps) for steps in batch]).mean()
        self.log("potentials/expected_loss_decrease", gain, batch_size=1)
        return -gain

    def _check(self) -> None:
        loss = self.held_back_loss()
        self.checks.append(
            (
                loss + self.noise * (self.global_step > 0),
                self.global_step,
                copy.deepcopy(self.potentials.state_dict()),
            )
        )
        if self.logger:
            self.logger.log_metrics({"potentials/held_back_loss": loss}, self.global_step)

    def on_train_start(self) -> None:
        self._check()

    def on_train_batch_end(self, *_: object) -> None:
        self.trainer.should_stop = self.budget.progress(self.global_step) >= 1
        if self.global_step % self.check_every == 0:
            self._check()

    def on_train_end(self) -> None:
        _, self.kept_step, weights = min(self.checks, key=lambda check: check[:2])
        self.potentials.load_state_dict(weights)

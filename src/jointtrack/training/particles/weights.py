"""Learning the weights of (3.3–3.5) by expected loss decrease (5.9–5.11)."""

from collections.abc import Callable
from dataclasses import astuple, fields

import pytorch_lightning as pl
import torch
from torch import Tensor, nn
from torch.nn import functional

from jointtrack.particles.model import Weights
from jointtrack.training.budget import Budget
from jointtrack.training.loss_decrease import expected_gain
from jointtrack.training.particles.choices import Choices
from jointtrack.training.particles.settings import LearnerSettings


class WeightTraining(pl.LightningModule):
    """Learning is noisy, so `best` is the check with the highest score. The first is at the start.

    Args:
        sample_choices: Runs the sampler with some weights. Its choices are renewed at each check.
    """

    def __init__(
        self,
        start: Weights,
        sample_choices: Callable[[Weights, int], list[Choices]],
        held_back_score: Callable[[Weights], float],
        settings: LearnerSettings,
        budget: Budget,
    ) -> None:
        super().__init__()
        self.values = nn.Parameter(torch.tensor(astuple(start)))
        self.sample_choices, self.held_back_score = sample_choices, held_back_score
        self.settings, self.budget = settings, budget
        self.checks: list[tuple[float, int, Weights]] = []
        self.choices: list[Choices] = []

    @property
    def weights(self) -> Weights:
        return Weights(*self.values.tolist())

    @property
    def best(self) -> tuple[float, int, Weights]:
        return max(self.checks, key=lambda check: check[0])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.settings.lr)

    def gain(self, choices: Choices) -> Tensor:
        energy = -choices.features @ functional.pad(self.values, (0, 1), value=1.0)
        return expected_gain(energy, choices.gain, choices.step, choices.count)

    def training_step(self, _: int) -> Tensor:
        if self.global_step % self.settings.check_every == 0:
            self.choices = [
                found.to(self.device) for found in self.sample_choices(self.weights, self.global_step)
            ]
        gains = torch.cat([self.gain(choices) for choices in self.choices])
        gain = gains.sum() / max(len(gains), 1)
        self.log("potentials/expected_loss_decrease", gain, batch_size=1)
        return -gain

    def _check(self) -> None:
        self.checks.append((self.held_back_score(self.weights), self.global_step, self.weights))
        if self.logger:
            values = {f"weights/{field.name}": getattr(self.weights, field.name) for field in fields(Weights)}
            self.logger.log_metrics(
                {"potentials/held_back_beta": self.checks[-1][0], **values}, self.global_step
            )

    def on_train_start(self) -> None:
        self._check()

    def on_train_batch_end(self, *_: object) -> None:
        done = self.global_step >= self.settings.steps or self.budget.progress(self.global_step) >= 1
        self.trainer.should_stop = done
        if done or self.global_step % self.settings.check_every == 0:
            self._check()

"""The three learners of section 4.2, as Lightning modules. A batch is labels of shape (batch, *grid)."""

from collections.abc import Iterator
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor

from jointtrack.shape.naive_bayes import Mixture, patches, start_atlases, start_fields
from jointtrack.shape.prior import ShapePrior
from jointtrack.shape.sampler import gibbs, sample
from jointtrack.training.budget import Budget
from jointtrack.training.shape.settings import LearnerName, LearnerSettings, Start
from jointtrack.training.timed import Timed

_PATCHES = 8000
_PATCH_PSEUDOCOUNT, _ATLAS_PSEUDOCOUNT = 1.0, 0.05


class NaiveBayes(pl.LightningModule):
    """The initialisation of 4.2.2. Its one batch is all examples, and a step is an iteration of plain EM."""

    def __init__(self, prior: ShapePrior, settings: Start) -> None:
        super().__init__()
        self.prior, self.settings = prior, settings
        self.mixtures: dict[str, Mixture] = {}
        self.automatic_optimization = False

    def configure_optimizers(self) -> None:
        """EM needs none."""

    def training_step(self, labels: Tensor) -> None:
        prior = self.prior
        if not self.mixtures:
            seen = patches(labels, prior.field, _PATCHES)
            self.mixtures["fields"] = Mixture(seen, prior.labels, prior.latents, _PATCH_PSEUDOCOUNT)
            if prior.grid:
                count = len(prior.atlas_bias)
                self.mixtures["atlases"] = Mixture(labels, prior.labels, count, _ATLAS_PSEUDOCOUNT)
        likelihoods = {f"naive_bayes/{name}": float(part.step()) for name, part in self.mixtures.items()}
        if self.logger:
            self.logger.log_metrics(likelihoods, self.current_epoch)
        self.trainer.should_stop = self.current_epoch + 1 >= self.settings.iterations

    def on_train_end(self) -> None:
        start_fields(self.prior, self.mixtures["fields"], self.settings.strength)
        if self.prior.grid:
            start_atlases(self.prior, self.mixtures["atlases"], self.settings.smoothing)


class GradientLearner(Timed):
    """Gradient ascent on the objectives that a subclass makes of each batch.

    Attributes:
        work: Pixels that have gone through a convolution, or through its gradient.
    """

    tolerates_rounding = False  # the gradient is a small difference of large sums

    def __init__(self, prior: ShapePrior, settings: LearnerSettings, budget: Budget) -> None:
        super().__init__(budget, settings.steps)
        self.prior, self.settings, self.work = prior, settings, 0
        self.automatic_optimization = False

    def objectives(self, labels: Tensor) -> Iterator[Tensor]:
        """One for each step on this batch, per image."""
        raise NotImplementedError

    def configure_optimizers(self) -> torch.optim.Optimizer:
        if self.settings.optimizer == "sgd":
            return torch.optim.SGD(self.parameters(), self.settings.lr, maximize=True)
        return torch.optim.Adam(self.parameters(), self.settings.lr, (0.9, 0.99), maximize=True, fused=True)

    def training_step(self, labels: Tensor) -> None:
        optimizer: Any = self.optimizers()
        for objective in self.objectives(labels):
            per_pixel = objective / labels[0].numel()
            optimizer.zero_grad()
            self.manual_backward(per_pixel)
            decay = min(1.0, (1 - self.progress) / self.settings.decay) if self.settings.decay else 1.0
            optimizer.param_groups[0]["lr"] = self.settings.lr * decay
            optimizer.step()
            self.advance()
            if self.logger:
                self._report(per_pixel.detach())
            if self.progress >= 1:
                break

    def _report(self, objective: Tensor) -> None:
        """Each step, since the saw-tooth within an M-step (figure 4.3) is worth seeing."""
        board: Any = self.logger
        gradients = [weight.grad for weight in self.parameters() if weight.grad is not None]
        norm = torch.nn.utils.get_total_norm(gradients, torch.inf)
        board.log_metrics({"learner/objective": objective, "learner/gradient_norm": norm}, self.steps)


class ModifiedEM(GradientLearner):
    """Draw the latent layer (4.13), then climb the pseudolikelihood of the completed batch (4.14)."""

    def objectives(self, labels: Tensor) -> Iterator[Tensor]:
        hidden = self.prior.draw_hidden(labels)
        self.work += labels.numel()
        for _ in range(self.settings.m_steps):
            self.work += 4 * labels.numel()
            yield self.prior.pseudolikelihood(labels, hidden).mean()


class PersistentContrastiveDivergence(GradientLearner):
    """Climb the likelihood (4.6), with chains that outlast each step in place of the model's expectation."""

    chains: Tensor | None = None

    def objectives(self, labels: Tensor) -> Iterator[Tensor]:
        chains = labels if self.chains is None else self.chains
        if (every := self.settings.restart) and self.steps % every == 0:
            fresh = sample(self.prior, 1, labels.shape[1:], sweeps=0)
            chains = torch.cat([chains[1:], fresh])
        self.chains = gibbs(self.prior, chains, self.settings.sweeps).labels
        self.work += 2 * labels.numel() + (2 + 2 * self.settings.sweeps) * chains.numel()
        seen, dreamt = self.prior.log_weight(torch.cat([labels, self.chains])).tensor_split([len(labels)])
        yield seen.mean() - dreamt.mean()


LEARNERS: dict[LearnerName, type[GradientLearner]] = {
    "em": ModifiedEM,
    "pcd": PersistentContrastiveDivergence,
}

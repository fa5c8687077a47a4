"""A small network whose scores can stand in for the Gaussian appearance."""

from dataclasses import dataclass
from typing import Annotated, Any

import torch
from annotated_types import MinLen
from torch import Tensor
from torch.nn import functional

from jointtrack.core.limits import AtLeastOne, Count, Positive
from jointtrack.pipeline.shape_model import ScoreNetwork
from jointtrack.shape.features import standardised
from jointtrack.training.budget import Budget
from jointtrack.training.muon import Muon
from jointtrack.training.shape.settings import Batch, Side
from jointtrack.training.timed import Timed

_WARP, _SHIFT, _BEND = 0.08, 0.1, 0.4  # deviations of the affine map and of the grey scale's curvature


@dataclass(frozen=True)
class NetworkSettings:
    side: Side
    widths: Annotated[list[AtLeastOne], MinLen(1)]
    steps: AtLeastOne
    batch_size: Batch
    lr: Positive
    weight: Positive
    few: Count


def augmented(batch: Tensor) -> tuple[Tensor, Tensor]:
    """Images and their labels' shares from (batch, 1 + labels, y, x). No flips: the layout is the point."""
    jitter = torch.randn(len(batch), 2, 3, device=batch.device) * batch.new_tensor([_WARP, _WARP, _SHIFT])
    places = functional.affine_grid(torch.eye(2, 3).to(batch) + jitter, list(batch.shape), False)
    warped = functional.grid_sample(batch, places, padding_mode="border", align_corners=False)
    images = standardised(warped[:, 0])
    return images + _BEND * torch.randn_like(images[:, :1, :1]) * functional.softplus(images), warped[:, 1:]


class NetworkTraining(Timed):
    def __init__(self, network: ScoreNetwork, settings: NetworkSettings, budget: Budget) -> None:
        super().__init__(budget, settings.steps)
        self.network, self.settings = network, settings
        self.automatic_optimization = False

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        weights = list(self.parameters())
        hidden = {id(w) for w in weights if w.ndim > 2 and min(w.shape[:2]) > 2}
        return [
            Muon([w for w in weights if id(w) in hidden], self.settings.lr, weight_decay=0.05),
            torch.optim.Adam([w for w in weights if id(w) not in hidden], self.settings.lr),
        ]

    def training_step(self, batch: Tensor) -> None:
        images, shares = augmented(batch)
        loss = functional.cross_entropy(self.network(images), shares)
        self.report({"network/loss": loss})
        self.zero_grad()
        self.manual_backward(loss)
        self.advance()
        optimizers: Any = self.optimizers()
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = self.settings.lr * min(
                self.steps / 20, 1, (1.01 - self.progress) / 0.7
            )
            optimizer.step()

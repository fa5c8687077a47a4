"""Potential functions: from a variable's features to the log-odds that it is on. NaN means not measured."""

import numpy as np
import torch
from torch import Tensor, nn

from jointtrack.core.registry import Registry
from jointtrack.core.threads import map_threads

_FURTHEST = 5.0  # standard deviations; nothing is known about features beyond


class Term(nn.Module):
    """Works on standardised features."""

    mean: Tensor
    spread: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("spread", torch.ones(features))

    @torch.no_grad()
    def adapt(self, features: Tensor, on: Tensor) -> None:
        """Set what can be read straight from labelled examples."""
        mean, spread = _moments(features)
        self.mean.copy_(mean)
        self.spread.copy_(torch.where(spread > 1e-3, spread, 1))

    def log_odds(self, features: Tensor) -> np.ndarray:
        """On one thread, so that the last bits do not depend on how many there are."""
        return map_threads(self, [features])[0].cpu().numpy()

    def standardised(self, features: Tensor) -> Tensor:
        return ((features - self.mean) / self.spread).clamp(-_FURTHEST, _FURTHEST)


def _moments(features: Tensor) -> tuple[Tensor, Tensor]:
    mean = features.nanmean(dim=0).nan_to_num()
    return mean, (features - mean).square().nanmean(dim=0).sqrt().nan_to_num(1.0)


terms: Registry[type[Term]] = Registry("potentials", __package__)


@terms.add("gaussian")
class GaussianTerm(Term):
    """The thesis's potentials (5.1, 5.2), of which only ψ(on) − ψ(off) enters a choice:

    bias + Σ_f w_f1 q(f; µ_f1, σ_f1) − w_f0 q(f; µ_f0, σ_f0),     q = −log σ − (f − µ)² / (2 σ²)
    """

    def __init__(self, features: int) -> None:
        super().__init__(features)
        self.weight = nn.Parameter(torch.full((2, features), 0.5))  # rows: off, on
        self.centre = nn.Parameter(torch.zeros(2, features))
        self.log_width = nn.Parameter(torch.zeros(2, features))
        self.bias = nn.Parameter(torch.zeros(()))

    @torch.no_grad()
    def adapt(self, features: Tensor, on: Tensor) -> None:
        super().adapt(features, on)
        for label, chosen in enumerate([~on, on]):
            centre, width = _moments(self.standardised(features[chosen]))
            self.centre[label], self.log_width[label] = centre, width.clamp(min=0.25).log()

    def forward(self, features: Tensor) -> Tensor:
        values = self.standardised(features)[:, None]
        density = -self.log_width - ((values.nan_to_num() - self.centre) / self.log_width.exp()).square() / 2
        off, on = (self.weight * density * ~values.isnan()).sum(dim=2).unbind(dim=1)
        return self.bias + on - off

    def polynomial(self) -> Tensor:
        """The same function as coefficients of (1, f₁, f₁², f₂, f₂², …), without the clipping."""
        centre, width = self.mean + self.spread * self.centre, self.spread * self.log_width.exp()
        weight = torch.stack([-self.weight[0], self.weight[1]])
        constant = self.bias + (weight * (-self.log_width - (centre / width).square() / 2)).sum()
        linear, square = (
            (weight * centre / width.square()).sum(dim=0),
            -(weight / width.square()).sum(dim=0) / 2,
        )
        return torch.cat([constant[None], torch.stack([linear, square], dim=1).flatten()])


@terms.add("neural")
class NeuralTerm(Term):
    """A logistic regression, which a handful of examples can train, plus a small network for the rest."""

    def __init__(self, features: int, width: int = 32) -> None:
        super().__init__(features)
        self.linear = nn.Linear(features + 1, 1)
        self.network = nn.Sequential(
            nn.Linear(features + 1, width), nn.SiLU(), nn.Linear(width, 1, bias=False)
        )

    def forward(self, features: Tensor) -> Tensor:
        incomplete = features.isnan().any(dim=1, keepdim=True)
        values = torch.cat([self.standardised(features).nan_to_num(), incomplete], dim=1)
        return (self.linear(values) + self.network(values))[:, 0]

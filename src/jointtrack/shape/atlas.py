"""A mixture of probabilistic atlases on its own, in which inference is exact."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Atlases(nn.Module):
    """p(x) = Σ_g shares[g] Π_i chances[g, x_i, i].

    A prior's global variable starts as this mixture. Learning then splits the work between its potentials
    and the local fields, so they stop being probabilities. These stay, and say where a label is certain.
    """

    chances: Tensor
    shares: Tensor

    def __init__(self, count: int, labels: int, grid: Sequence[int]) -> None:
        super().__init__()
        self.register_buffer("chances", torch.full((count, labels, *grid), 1 / labels))
        self.register_buffer("shares", torch.full((count,), 1 / count))

    def mean(self) -> Tensor:
        """p(x_i), of shape (labels, *grid)."""
        return torch.tensordot(self.shares, self.chances, 1)

    def posterior(self, scores: Tensor) -> Tensor:
        """p(g | image), of shape (batch, atlases), from log-likelihoods of shape (batch, labels, *grid)."""
        evidence = [
            torch.einsum("k...,gk...->g...", likelihood, self.chances).log_().flatten(1).sum(1)
            for likelihood in scores.softmax(1)  # an image at a time bounds the memory
        ]
        return (torch.stack(evidence) + self.shares.log()).softmax(1)

    def draw(self, scores: Tensor, generator: torch.Generator | None) -> Tensor:
        """The logits of p(x_i | g, image), for a g drawn from its posterior."""
        chosen = torch.multinomial(self.posterior(scores), 1, generator=generator)[:, 0]
        return self.chances[chosen].log() + scores

    def marginals(self, scores: Tensor) -> Tensor:
        """p(x_i | image), in the shape of `scores`."""
        marginals = scores.softmax(1)
        for likelihood, weights in zip(marginals, self.posterior(scores), strict=True):
            joint = self.chances * likelihood
            likelihood.copy_(torch.tensordot(weights, joint / joint.sum(1, keepdim=True), 1))
        return marginals

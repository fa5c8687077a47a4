"""The Muon optimiser (Jordan et al., 2024) for convolutions.

PyTorch's own takes matrices only, and works in bfloat16, which many CPUs emulate slowly.
"""

from collections.abc import Iterable

import torch
from torch import Tensor


def orthogonalised(matrix: Tensor) -> Tensor:
    """A matrix with the same singular vectors and singular values near 1, by Newton–Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = torch.addmm(
            matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445
        )
    return matrix


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, orthogonalised per layer and scaled to the step size that Adam would take."""

    def __init__(self, weights: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure=None):  # type: ignore[no-untyped-def]
        closure and closure()
        for group in self.param_groups:
            for weight in group["params"]:
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 0.1)
                direction = orthogonalised(weight.grad.lerp(momentum, 0.9).flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(
                    direction.view(weight.shape), alpha=0.2 * group["lr"] * max(direction.shape) ** 0.5
                )

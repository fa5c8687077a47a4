"""The optimiser of section 5.3."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor


class BacktrackingDescent(torch.optim.Optimizer):
    """Gradient descent that halves its step until the loss falls by enough (Armijo's condition)."""

    def __init__(self, weights: Iterable[Tensor], lr: float) -> None:
        super().__init__(weights, {"lr": lr})

    @torch.no_grad()
    def step(self, closure: Callable[[], Tensor]) -> Tensor:  # type: ignore[override]
        evaluate, (group,) = torch.enable_grad()(closure), self.param_groups
        loss = evaluate()
        start = [(w, w.clone(), w.grad.clone()) for w in group["params"] if w.grad is not None]
        slope = sum(gradient.square().sum() for _, _, gradient in start)
        for size in [2 * group["lr"] / 2**halvings for halvings in range(20)] + [0.0]:
            for weight, value, gradient in start:
                weight.copy_(value - size * gradient)
            if size and evaluate() <= loss - 0.3 * size * slope:
                group["lr"] = size
                break
        return loss

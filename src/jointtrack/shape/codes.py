"""Maps of K-valued variables as K − 1 planes of zeros and ones, and drawing them.

Plane k − 1 says whether the value is at least k. A draw by the inverse distribution function yields these
planes directly, and a convolution reads them directly, so a sweep never builds a one-hot array.
"""

import math

import torch
from torch import Tensor


def encode(values: Tensor, count: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """(batch, *grid) integers below `count` to a code, (batch, count − 1, *grid)."""
    levels = torch.arange(1, count, device=values.device).view(-1, *[1] * (values.ndim - 1))
    return (values[:, None] >= levels).to(dtype)


def decode(code: Tensor) -> Tensor:
    return code.sum(1).long()


def increments(table: Tensor) -> Tensor:
    """Weights for a plane of ones and then a code's planes, which add up to `table[:, value]`."""
    return table.diff(dim=1, prepend=torch.zeros_like(table[:, :1]))


def draw(logits: Tensor, generator: torch.Generator | None) -> Tensor:
    """The code of a draw from the softmax over axis 1. Overwrites `logits`; −inf is never drawn."""
    tails = logits.sub_(logits.amax(1, keepdim=True)).mul_(1 / math.log(2)).exp2_()  # faster than exp
    planes = tails.unbind(1)
    for value in reversed(range(len(planes) - 1)):  # cumsum is many times slower along this axis
        planes[value].add_(planes[value + 1])
    total = tails[:, :1]
    uniform = torch.rand(total.shape, generator=generator, dtype=total.dtype, device=total.device)
    return tails[:, 1:].gt_(uniform.mul_(total))


def one_hot(values: Tensor, count: int) -> Tensor:
    """(batch, *grid) integers to (batch, count, *grid) zeros and ones."""
    return torch.nn.functional.one_hot(values.long(), count).movedim(-1, 1).float()

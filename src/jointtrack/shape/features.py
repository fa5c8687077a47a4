"""What the appearance model measures at each pixel. Images have shape (batch, *grid)."""

import math
from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

Feature = Literal["grey", "detail", "slope"]

_DETAIL = 2.0  # px


def smoothed(planes: Tensor, sigma: float, ndim: int) -> Tensor:
    """A Gaussian blur of the last `ndim` axes, with the edge repeated."""
    if not sigma:
        return planes
    reach = math.ceil(3 * sigma)
    kernel = (-0.5 * (torch.arange(-reach, reach + 1).to(planes) / sigma) ** 2).softmax(0).view(1, 1, -1)
    for _ in range(ndim):
        planes = planes.movedim(-ndim, -1)
        lines = functional.pad(planes.reshape(-1, 1, planes.shape[-1]), (reach, reach), "replicate")
        planes = functional.conv1d(lines, kernel).view(planes.shape)
    return planes


def standardised(images: Tensor) -> Tensor:
    """Each with mean 0 and deviation 1, after its extreme thousandths, such as hot pixels, are clipped."""
    flat = images.flatten(1).float()
    rank = flat.shape[1] // 1000 + 1
    low, high = (flat.topk(rank, largest=largest).values[:, -1:] for largest in (False, True))
    flat = flat.clamp(low, high) - low
    deviation, mean = torch.std_mean(flat, 1, correction=0, keepdim=True)
    return ((flat - mean) / deviation.clamp(min=torch.finfo(flat.dtype).tiny)).view(images.shape)


def _lifted(difference: Tensor) -> Tensor:
    """A faint edge says nearly as much as a strong one."""
    return difference.abs().sqrt().copysign(difference)


_PLANES: dict[Feature, Callable[[Tensor], list[Tensor]]] = {
    "grey": lambda images: [images],
    "detail": lambda images: [_lifted(images - smoothed(images, _DETAIL, images.ndim - 1))],
    "slope": lambda images: [_lifted(s) for s in torch.gradient(images, dim=list(range(1, images.ndim)))],
}


def measure(images: Tensor, features: tuple[Feature, ...]) -> Tensor:
    """Standardised planes, of shape (batch, planes, *grid). `slope` gives one for each axis."""
    images = standardised(images)
    return torch.stack([standardised(plane) for name in features for plane in _PLANES[name](images)], 1)

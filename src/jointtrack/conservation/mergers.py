"""Cutting a detection that holds k cells into k parts, by a mixture of Gaussians on its pixels.

All mergers of k cells are fitted as one batch, each on the same number of its pixels.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from jointtrack.core.groups import expand

_POINTS = 48  # for each cell
_ROUNDS = 15
_ROUNDNESS = 0.05  # the share of a part's variance that is spread over all directions


@dataclass(frozen=True)
class _Mixture:
    """Equally likely Gaussians: means (mergers, k, ndim) and covariances (mergers, k, ndim, ndim)."""

    mean: Tensor
    covariance: Tensor

    @classmethod
    def fitted(cls, points: Tensor, shares: Tensor, pixel: Tensor) -> "_Mixture":
        """To points (mergers, n, ndim), each shared among the parts (mergers, k, n)."""
        weights = (shares + 1e-6) / (shares + 1e-6).sum(-1, keepdim=True)
        mean = weights @ points
        squares = (weights @ _products(points)).unflatten(-1, (len(pixel), len(pixel)))
        covariance = squares - mean[..., None] * mean[..., None, :]
        spread = covariance.diagonal(dim1=-2, dim2=-1).mean(-1, keepdim=True)
        return cls(mean, covariance + torch.diag_embed(_ROUNDNESS * spread + pixel**2 / 12))

    def coefficients(self) -> Tensor:
        """The log density, up to a constant, is their product with `_monomials`."""
        precision = torch.linalg.inv(self.covariance)
        linear = (precision @ self.mean[..., None])[..., 0]
        constant = (linear * self.mean).sum(-1) + self.covariance.logdet()
        return torch.cat([-precision.flatten(-2) / 2, linear, -constant[..., None] / 2], -1)


def _products(points: Tensor) -> Tensor:
    return (points[..., None] * points[..., None, :]).flatten(-2)


def _monomials(points: Tensor) -> Tensor:
    return torch.cat([_products(points), points, torch.ones_like(points[..., :1])], -1)


def _starts(points: Tensor, k: int) -> Iterator[Tensor]:
    """Equal slices across each principal axis, and the surroundings of k points that lie far apart."""
    for along in (points @ torch.linalg.eigh(points.mT @ points)[1]).unbind(-1):
        yield along.argsort(1).argsort(1) * k // points.shape[1]
    apart, distances = points.square().sum(-1), []
    for _ in range(k):
        seed = points.take_along_dim(apart.argmax(1)[:, None, None], 1)
        distances.append((points - seed).square().sum(-1))
        apart = torch.stack(distances).amin(0)
    yield torch.stack(distances).argmin(0)


def _fit(points: Tensor, k: int, pixel: Tensor) -> Tensor:
    """The coefficients of the likeliest mixture that any start leads to."""
    monomials, fits, likelihoods = _monomials(points).mT, [], []
    for part in _starts(points, k):
        shares = torch.nn.functional.one_hot(part, k).mT.to(points)
        for _ in range(_ROUNDS):
            coefficients = _Mixture.fitted(points, shares, pixel).coefficients()
            shares = (density := coefficients @ monomials).softmax(1)
        fits.append(coefficients)
        likelihoods.append(density.logsumexp(1).sum(1))
    return torch.stack(fits)[torch.stack(likelihoods).argmax(0), torch.arange(len(points))]


def cut(merger: np.ndarray, points: np.ndarray, k: int, spacing: tuple[float, ...]) -> np.ndarray:
    """The part, 0 to k − 1, of each pixel. No part is empty if its merger has k pixels.

    Args:
        merger: For each pixel, in rising order from 0.
        points: Its place relative to the merger's centre, shape (pixels, ndim), in the unit of `spacing`.
    """
    size = np.bincount(merger)
    # One pixel from each stretch of the list. Equal steps would fall in with the length of the rows.
    places = (np.arange(k * _POINTS) + np.arange(k * _POINTS) * 0.618034 % 1) / (k * _POINTS)
    sample = (np.cumsum(size) - size)[:, None] + (places * size[:, None]).astype(int)
    every = torch.from_numpy(points).float()
    coefficients = _fit(every[sample], k, torch.tensor(spacing).float())
    part = torch.einsum("pkm,pm->pk", coefficients[merger], _monomials(every)).argmax(1).numpy()
    is_short = (np.bincount(merger * k + part, minlength=len(size) * k).reshape(-1, k) == 0).any(1)
    return np.where(is_short[merger], expand(size)[1] * k // size[merger], part)

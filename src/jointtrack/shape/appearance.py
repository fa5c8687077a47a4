"""How the labels look in one image: a mixture of Gaussians for each, fitted to that image (4.3.3)."""

from collections.abc import Sequence
from typing import get_args

import torch
from torch import Tensor, nn

from jointtrack.core.errors import InputError
from jointtrack.shape.codes import one_hot
from jointtrack.shape.features import Feature, measure, smoothed, standardised

_LEVELS = 256  # EM runs on histograms
_ITERATIONS = 15
_LEAST_VARIANCE = 2.0**2  # in levels; a saturated patch must not collapse a Gaussian
_OUTLIERS = 1e-3  # the share of pixels that may have any value
_FURTHEST = 8.0  # deviations
_MAP_SMOOTHING = 2.0  # px
_MAP_PRIOR = 0.3  # a label's overall statistics count as so many images at each place


class Appearance(nn.Module):
    """Pixels and features are independent given the labels. The defaults are the thesis's model.

    With a `grid`, the Gaussians describe (feature − mean[label, place]) / spread[label, place], where both
    maps come from `learn`. The rim of an organ can then be bright on one side and dark on the other.
    """

    mean: Tensor
    spread: Tensor
    dark_to_bright: Tensor

    def __init__(
        self,
        labels: int,
        gaussians: int = 3,
        features: Sequence[Feature] = ("grey",),
        grid: Sequence[int] | None = None,
    ) -> None:
        super().__init__()
        if not (features and set(features) <= set(get_args(Feature)) and 1 <= gaussians <= _LEVELS):
            raise InputError(
                f"An appearance cannot have gaussians={gaussians} and features={features}. "
                f"Give 1 to {_LEVELS} Gaussians, and some of {', '.join(get_args(Feature))}."
            )
        self.labels, self.gaussians, self.features = labels, gaussians, tuple(features)
        self.grid = tuple(grid) if grid else None
        maps = (measure(torch.zeros(1, *grid), self.features).shape[1], labels, *grid) if grid else ()
        self.register_buffer("mean", torch.zeros(maps))
        self.register_buffer("spread", torch.ones(maps))
        self.register_buffer("dark_to_bright", torch.arange(labels))

    @property
    def arguments(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in ("labels", "gaussians", "features", "grid")}

    def learn(self, images: Tensor, labels: Tensor) -> None:
        """Take what holds across images from annotated ones. Both have shape (batch, *grid)."""
        members = one_hot(labels, self.labels)
        totals = (members * standardised(images)[:, None]).transpose(0, 1).flatten(1).sum(1)
        self.dark_to_bright = (totals / members.transpose(0, 1).flatten(1).sum(1)).argsort()
        if self.grid:
            planes = measure(images, self.features)[:, :, None]
            self.mean = _local_mean(planes, members)
            self.spread = _local_mean((planes - self.mean).square(), members).sqrt().clamp(min=0.02)

    def by_brightness(self, images: Tensor) -> Tensor:
        """A first guess where no atlas gives one: k-means on the grey values. One-hot."""
        grey = smoothed(standardised(images), 1.0, images.ndim - 1).flatten(1)
        places = (torch.arange(self.labels).to(grey) + 0.5) / self.labels
        centres = torch.lerp(grey.amin(1, keepdim=True), grey.amax(1, keepdim=True), places)
        for _ in range(_ITERATIONS):
            rank = torch.searchsorted((centres[:, 1:] + centres[:, :-1]) / 2, grey)
            centres = centres.scatter_reduce(1, rank, grey, "mean", include_self=False)
        return one_hot(self.dark_to_bright[rank].view(images.shape), self.labels)

    def levels(self, images: Tensor) -> Tensor:
        """The histogram bin of each feature under each label, of shape (batch, planes, labels, pixels)."""
        deviations = (measure(images, self.features)[:, :, None] - self.mean) / self.spread
        deviations = deviations.clamp(-_FURTHEST, _FURTHEST).flatten(3)
        deviations = deviations - deviations.amin((2, 3), keepdim=True)
        bins = deviations * (_LEVELS - 1) / deviations.amax((2, 3), keepdim=True).clamp(min=1e-6)
        return bins.round().long().expand(-1, -1, self.labels, -1)

    def forward(self, levels: Tensor, weights: Tensor) -> Tensor:
        """log p(features | label) at each pixel, up to a constant, in the shape of `weights`.

        Args:
            weights: How much each pixel counts for each label's mixture, of shape (batch, labels, *grid).
        """
        counts = weights.new_full((*levels.shape[:3], _LEVELS), 1e-6)
        counts.scatter_add_(3, levels, weights.flatten(2)[:, None].expand(levels.shape))
        density = fitted_density(counts / counts.sum(-1, keepdim=True), self.gaussians)
        scores = (density + _OUTLIERS / _LEVELS).log().gather(3, levels).sum(1).view(weights.shape)
        return scores - self.spread.log().sum(0)


def _local_mean(values: Tensor, members: Tensor) -> Tensor:
    """Over the images and around each place, for each plane and label."""
    sums, counts, ndim = (values * members[:, None]).sum(0), members.sum(0), members.ndim - 2
    space = tuple(range(-ndim, 0))
    overall = sums.sum(space, keepdim=True) / counts.sum(space, keepdim=True).clamp(min=1)
    nearby = smoothed(sums, _MAP_SMOOTHING, ndim) + _MAP_PRIOR * overall
    return nearby / (smoothed(counts, _MAP_SMOOTHING, ndim) + _MAP_PRIOR)


def fitted_density(histogram: Tensor, gaussians: int) -> Tensor:
    """The mixture that EM fits to shares along the last axis, at the same levels."""
    level = torch.arange(histogram.shape[-1], device=histogram.device)
    # Each Gaussian starts with an equal share of the pixels, from dark to bright.
    owner = ((histogram.cumsum(-1) - histogram / 2) * gaussians).long().clamp(max=gaussians - 1)
    responsibility = (owner[..., None, :] == level[:gaussians, None]).float()
    for _ in range(_ITERATIONS):
        mass = responsibility * histogram[..., None, :] + 1e-12
        share = mass.sum(-1, keepdim=True)
        squares = (level - (mass * level).sum(-1, keepdim=True) / share).square()
        variance = (mass * squares).sum(-1, keepdim=True) / share + _LEAST_VARIANCE
        joint = share.log() - 0.5 * (squares / variance + (2 * torch.pi * variance).log())
        responsibility = joint.softmax(-2)
    return joint.exp().sum(-2)

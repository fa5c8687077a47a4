"""Segmentation with the prior: from any per-pixel scores, or from an image's own grey values."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from jointtrack.core.errors import InputError
from jointtrack.core.limits import AtLeastOne, Count, Positive, Share
from jointtrack.shape.appearance import Appearance
from jointtrack.shape.prior import ShapePrior
from jointtrack.shape.sampler import first_labels, gibbs

FREE = -1  # in a map of clamped labels
_ATLAS_ROUNDS = 3


class Segmentation(NamedTuple):
    """`labels`, of shape (batch, *grid), maximise `marginals`, of shape (batch, labels, *grid)."""

    labels: Tensor
    marginals: Tensor

    @classmethod
    def of(cls, marginals: Tensor) -> "Segmentation":
        return cls(marginals.max(1).indices, marginals)


@dataclass(frozen=True)
class Inference:
    """How images are segmented. conf/shape/base.yaml says what each value means."""

    weight: Positive = 1.0
    sweeps: AtLeastOne = 32
    chains: AtLeastOne = 2
    rounds: Count = 1
    certain: Share = 0.99
    likely: Share = 0.8


@torch.no_grad()
def segment(
    prior: ShapePrior,
    scores: Tensor,
    clamped: Tensor | None = None,
    sweeps: int = Inference.sweeps,
    chains: int = Inference.chains,
    generator: torch.Generator | None = None,
) -> Segmentation:
    """The posterior p(x) · exp Σ_i scores[x_i, i], by Gibbs sampling.

    Args:
        scores: Log-likelihoods or a network's logits, of shape (batch, labels, *grid). −inf forbids a label.
        clamped: The label that a pixel must take, or `FREE`. Shape (*grid) or (batch, *grid).
        sweeps: Of each chain. The first quarter is not counted.
        chains: For each image.
    """
    if scores.ndim != 2 + len(prior.field) or scores.shape[1] != prior.labels:
        raise InputError(
            f"The scores have shape {tuple(scores.shape)}. Give (images, {prior.labels} labels, "
            f"{len(prior.field)} sides)."
        )
    if min(sweeps, chains) < 1:
        raise InputError(f"sweeps={sweeps} and chains={chains} draw nothing. Give at least 1 of each.")
    prior.check_grid(scores.shape[2:])
    scores = scores.to(prior.fields)
    scores = scores if clamped is None else _clamp(scores, clamped.to(scores.device))
    if unusable := int((~scores.amax(1).isfinite()).sum()):
        raise InputError(f"{unusable} pixels have a score of NaN or +inf, or allow no label. Correct them.")
    scores = scores.repeat_interleave(chains, 0)
    start = first_labels(prior, scores, generator)
    marginals = gibbs(prior, start, sweeps, scores, sweeps - sweeps // 4, generator).marginals
    return Segmentation.of(marginals.unflatten(0, (-1, chains)).mean(1))


def _clamp(scores: Tensor, clamped: Tensor) -> Tensor:
    batch, labels, *grid = scores.shape
    if list(clamped.shape) not in (grid, [batch, *grid]) or clamped.min() < FREE or clamped.max() >= labels:
        raise InputError(
            f"The clamped labels have shape {tuple(clamped.shape)} and go from {int(clamped.min())} to "
            f"{int(clamped.max())}. Give a map of {tuple(grid)} with labels below {labels}, or {FREE}."
        )
    clamped = clamped.expand(batch, *grid)[:, None]
    only = torch.full_like(scores, -torch.inf).scatter_(1, clamped.long().clamp(min=0), 0.0)
    return torch.where(clamped == FREE, scores, only)


def decided(prior: ShapePrior, chance: float) -> Tensor | None:
    """The label to which the atlases give at least this chance, or `FREE`. None without atlases."""
    if prior.atlases is None:
        return None
    highest, label = prior.atlases.mean().max(0)
    return label.where(highest >= chance, FREE)


@torch.no_grad()
def segment_images(
    prior: ShapePrior,
    images: Tensor,
    appearance: Appearance | None = None,
    inference: Inference | None = None,
    generator: torch.Generator | None = None,
) -> Segmentation:
    """Fit each image's appearance and its labels in turn (4.3.3). Images have shape (batch, *grid).

    Where the atlases are certain the labels are clamped, and where a label is likely it gives the first
    appearance. The first rounds use the atlases alone, which is exact and costs no sweep.
    """
    prior.check_grid(images.shape[1:])
    images, settings = images.to(prior.fields.device), inference or Inference()
    appearance = appearance or Appearance(prior.labels).to(images.device)
    levels, clamped = appearance.levels(images), decided(prior, settings.certain)
    if prior.atlases is None or clamped is None:
        weights = appearance.by_brightness(images)
    else:
        mean = prior.atlases.mean()
        # A small or wandering part is likely nowhere. It starts from where it is likeliest.
        enough = (settings.likely * mean.flatten(1).amax(1)).view(-1, *[1] * (mean.ndim - 1))
        weights = (mean >= enough).float().expand(len(images), *mean.shape)
        for _ in range(_ATLAS_ROUNDS):
            weights = prior.atlases.marginals(_clamp(settings.weight * appearance(levels, weights), clamped))
    for _ in range(settings.rounds):
        scores = settings.weight * appearance(levels, weights)
        weights = segment(prior, scores, clamped, settings.sweeps, settings.chains, generator).marginals
    return Segmentation.of(weights)

"""Blocked Gibbs sampling: all latent variables at once, then all labels, for many images and chains."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from jointtrack.shape.codes import decode, draw
from jointtrack.shape.prior import Layers, ShapePrior

# Logits in one batch. A CPU is fastest while they stay in its cache; a GPU needs many to be busy.
_BATCH = {"cpu": 2**19}
_DEVICE_BATCH = 2**27


class Chains(NamedTuple):
    """The last labels, and the marginals, which are empty if no sweep was counted."""

    labels: Tensor
    marginals: Tensor


@torch.no_grad()
def gibbs(
    prior: ShapePrior,
    labels: Tensor,
    sweeps: int,
    scores: Tensor | None = None,
    counted: int = 0,
    generator: torch.Generator | None = None,
) -> Chains:
    """Continue a chain from each of `labels`, under p(x, y, g) · exp Σ_i scores[x_i, i].

    Args:
        labels: Shape (chains, *grid).
        scores: Shape (chains, labels, *grid). −inf forbids a label.
        counted: Marginals are averaged over so many of the last sweeps. They average p(x_i | y, g), which
            is less noisy than the drawn labels.
    """
    grid = labels.shape[1:]
    layers, last = Layers(prior, grid), torch.empty_like(labels, dtype=torch.long)
    total = prior.fields.new_zeros(len(labels) if counted else 0, prior.labels, *grid)
    room = _BATCH.get(labels.device.type, _DEVICE_BATCH)
    size = max(room // (math.prod(grid) * (prior.labels + prior.latents)), 1)
    for start in range(0, len(labels), size):
        batch = slice(start, start + size)
        code = prior.encoded(labels[batch])
        for left in range(sweeps, 0, -1):
            local, atlas = layers.draw_hidden(code, generator)
            logits = layers.label_logits(local, atlas, None if scores is None else scores[batch])
            if left <= counted:
                total[batch] += logits.softmax(1)
            code = draw(logits, generator)
        last[batch] = decode(code)
    return Chains(last, total / min(counted, sweeps))


def first_labels(prior: ShapePrior, scores: Tensor, generator: torch.Generator | None = None) -> Tensor:
    """A start for chains, drawn without the local fields. Given whole labels, g would hardly ever change."""
    return decode(draw(prior.atlases.draw(scores, generator) if prior.atlases else scores.clone(), generator))


def sample(
    prior: ShapePrior,
    count: int,
    grid: Sequence[int] | None = None,
    sweeps: int = 1000,
    generator: torch.Generator | None = None,
) -> Tensor:
    """Labels of shape (count, *grid) from chains that start at noise, or at an atlas if there are some."""
    flat = prior.fields.new_zeros(count, prior.labels, *(grid or prior.grid or ()))
    prior.check_grid(flat.shape[2:])
    return gibbs(prior, first_labels(prior, flat, generator), sweeps, generator=generator).labels

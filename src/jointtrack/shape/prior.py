"""The translation-invariant bipartite Markov random field of chapter 4."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from jointtrack.core.errors import InputError
from jointtrack.shape.atlas import Atlases
from jointtrack.shape.codes import decode, draw, encode, increments, one_hot
from jointtrack.shape.conditional import Conditional

MOST_VALUES = 256


class Hidden(NamedTuple):
    """Something of the latent layer: of the local variables y, and of g if the prior has atlases."""

    local: Tensor
    atlas: Tensor | None = None


class ShapePrior(nn.Module):
    """A distribution over labels x, a latent value y at each pixel, and an atlas g (4.1, 4.15, 4.3.3):

        log p(x, y, g) = Σ_j Σ_h fields[y_j, x_{j+h}, h] + Σ_j latent_bias[y_j] + Σ_i label_bias[x_i]
                         + Σ_i atlas_fields[g, x_i, i] + atlas_bias[g] − log Z.

    Both layers lie on one grid, and edges that would leave it do not exist. Labels and latent values are
    integer tensors of shape (batch, *grid). A new prior is uniform.

    Args:
        labels: The number of values of x.
        latents: The number of values of y.
        field: The side of a square receptive field, or a size for each of any number of axes.
        atlases: The number of values of g, or 0 for a prior that fits any grid.
        grid: The shape of an atlas.
    """

    system = "shape"

    def __init__(
        self,
        labels: int,
        latents: int,
        field: int | Sequence[int],
        atlases: int = 0,
        grid: Sequence[int] | None = None,
    ) -> None:
        super().__init__()
        self.labels, self.latents = labels, latents
        self.field = (field, field) if isinstance(field, int) else tuple(field)
        if not (2 <= labels <= MOST_VALUES and 2 <= latents <= MOST_VALUES and min(self.field) >= 1):
            raise InputError(
                f"A prior cannot have labels={labels}, latents={latents} and field={field}. "
                f"Give 2 to {MOST_VALUES} labels and latent values, and a positive field size."
            )
        if atlases and len(grid or ()) != len(self.field):
            raise InputError(f"atlases={atlases} needs a grid of {len(self.field)} sides, not grid={grid}.")
        self.grid = tuple(grid) if atlases and grid else None
        self.fields = nn.Parameter(torch.zeros(latents, labels, *self.field))
        self.latent_bias = nn.Parameter(torch.zeros(latents))
        self.label_bias = nn.Parameter(torch.zeros(labels))
        self.atlases = Atlases(atlases, labels, self.grid) if self.grid else None
        if self.grid:
            self.atlas_fields = nn.Parameter(torch.zeros(atlases, labels, *self.grid))
            self.atlas_bias = nn.Parameter(torch.zeros(atlases))

    @property
    def arguments(self) -> dict[str, object]:
        """What builds a prior of this size."""
        sizes = {"labels": self.labels, "latents": self.latents, "field": self.field, "grid": self.grid}
        return {**sizes, "atlases": len(self.atlas_bias) if self.grid else 0}

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.arguments.items())

    def check_grid(self, grid: Sequence[int]) -> None:
        if len(grid) != len(self.field) or self.grid not in (None, tuple(grid)):
            needed = self.grid or f"{len(self.field)} axes"
            raise InputError(f"The prior takes a grid of {needed}, not {tuple(grid)}. Resize the input.")

    def encoded(self, labels: Tensor) -> Tensor:
        return encode(labels, self.labels, self.fields.dtype)

    def given_labels(self, labels: Tensor) -> Hidden:
        """log p(y_j | x), of shape (batch, latents, *grid), and log p(g | x), of shape (batch, atlases)."""
        local, atlas = Layers(self, labels.shape[1:]).hidden_logits(self.encoded(labels))
        return Hidden(local.log_softmax(1), None if atlas is None else atlas.log_softmax(1))

    def given_hidden(self, hidden: Hidden) -> Tensor:
        """log p(x_i | y, g), of shape (batch, labels, *grid)."""
        code = encode(hidden.local, self.latents, self.fields.dtype)
        return Layers(self, code.shape[2:]).label_logits(code, hidden.atlas).log_softmax(1)

    @torch.no_grad()
    def draw_hidden(self, labels: Tensor, generator: torch.Generator | None = None) -> Hidden:
        """The E-step (4.13): y, of shape (batch, *grid), and g, of shape (batch,)."""
        code, atlas = Layers(self, labels.shape[1:]).draw_hidden(self.encoded(labels), generator)
        return Hidden(decode(code), atlas)

    def pseudolikelihood(self, labels: Tensor, hidden: Hidden) -> Tensor:
        """log p(y, g | x) + log p(x | y, g) for each image (4.11). Its gradient is (4.12)."""
        pairs: Any = [
            (self.given_hidden(hidden), labels),
            *zip(self.given_labels(labels), hidden, strict=True),
        ]
        terms = [log_p.gather(1, value[:, None].long()) for log_p, value in pairs if value is not None]
        return torch.stack([term.flatten(1).sum(1) for term in terms]).sum(0)

    def log_weight(self, labels: Tensor) -> Tensor:
        """log p(x) for each image, up to a constant, with the latent layer summed out."""
        code, grid = self.encoded(labels), labels.shape[1:]
        local, atlas = Layers(self, grid).hidden_logits(code)
        # Logits are relative to y = 0, so the weight of the edges with that value everywhere is missing.
        first = Conditional(self.fields[:1].transpose(0, 1), grid, mirrored=True)
        unary = _spread(self.label_bias, grid) + torch.cat([code.new_zeros(1, 1, *grid), first.constant], 1)
        per_pixel = local.logsumexp(1) + (unary * one_hot(labels, self.labels)).sum(1)
        return per_pixel.flatten(1).sum(1) + (0 if atlas is None else atlas.logsumexp(1))


class Layers:
    """Both conditionals (4.2) on one grid, on codes. Make a new one when the prior's weights change."""

    def __init__(self, prior: ShapePrior, grid: Sequence[int]) -> None:
        prior.check_grid(grid)
        self.prior, self.grid = prior, grid

    @cached_property
    def _up(self) -> Conditional:
        return Conditional(self.prior.fields, self.grid)

    @cached_property
    def _down(self) -> Conditional:
        return Conditional(self.prior.fields.transpose(0, 1), self.grid, mirrored=True)

    @cached_property
    def _atlas_terms(self) -> tuple[Tensor, Tensor]:
        steps = increments(self.prior.atlas_fields)
        return self.prior.atlas_bias + steps[:, 0].flatten(1).sum(1), steps[:, 1:].flatten(1).T

    def hidden_logits(self, labels: Tensor) -> Hidden:
        local = self._up(labels, _spread(self.prior.latent_bias, self.grid))
        if not self.prior.grid:
            return Hidden(local)
        constant, weights = self._atlas_terms
        return Hidden(local, constant + labels.flatten(1) @ weights)

    def label_logits(self, local: Tensor, atlas: Tensor | None, scores: Tensor | None = None) -> Tensor:
        unary = _spread(self.prior.label_bias, self.grid)
        if self.prior.grid:
            if atlas is None:
                raise InputError("This prior has atlases. Give the value of g too, as `Hidden.atlas`.")
            unary = unary + self.prior.atlas_fields.index_select(0, atlas)
        return self._down(local, unary if scores is None else unary + scores)

    def draw_hidden(self, labels: Tensor, generator: torch.Generator | None) -> Hidden:
        """y comes as a code."""
        local, atlas = self.hidden_logits(labels)
        return Hidden(draw(local, generator), None if atlas is None else decode(draw(atlas, generator)))


def _spread(bias: Tensor, grid: Sequence[int]) -> Tensor:
    return bias.view(-1, *[1] * len(grid))

"""Label maps and fields as RGB pictures, for TensorBoard and for files."""

import numpy as np
import torch
from matplotlib import colormaps
from torch import Tensor
from torch.nn import functional

from jointtrack.shape.prior import ShapePrior

_COLOURS = torch.tensor([(0.0, 0.0, 0.0), *map(colormaps["tab10"].colors.__getitem__, range(10))])  # type: ignore[attr-defined]


def sheet(tiles: Tensor, columns: int, zoom: int) -> np.ndarray:
    """(tiles, y, x, RGB) between 0 and 1, side by side with white lines between, as bytes."""
    columns = min(columns, len(tiles))
    tiles = tiles.detach().cpu().repeat_interleave(zoom, 1).repeat_interleave(zoom, 2)
    tiles = functional.pad(tiles, (0, 0, 1, 1, 1, 1, 0, -len(tiles) % columns), value=1.0)
    rows = tiles.unflatten(0, (-1, columns)).transpose(1, 2)
    return (255 * rows.flatten(2, 3).flatten(0, 1)).round().byte().numpy()


def blended(chances: Tensor) -> Tensor:
    """(tiles, labels, y, x) to the mean colour of each pixel's labels."""
    colours = _COLOURS[torch.arange(chances.shape[1]) % len(_COLOURS)]
    return torch.einsum("tkyx,kc->tyxc", chances.detach().cpu().float(), colours)


def label_sheet(labels: Tensor, columns: int = 4) -> np.ndarray:
    return sheet(_COLOURS[labels.cpu().long() % len(_COLOURS)], columns, max(192 // labels.shape[-1], 1))


def field_sheet(prior: ShapePrior) -> np.ndarray:
    """For each latent value, the labels that it favours more than the other values do."""
    contrast = prior.fields - prior.fields.mean(0)
    contrast = contrast - contrast.mean(1, keepdim=True)
    chances = (2 * contrast / contrast.std().clamp(min=1e-6)).softmax(1)
    return sheet(blended(chances), 6, max(96 // prior.field[-1], 1))

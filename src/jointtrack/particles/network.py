"""The learned score map."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from jointtrack.detect.networks import UNet


class SpotNetwork(nn.Module):
    """Takes whitened frames to the log-likelihood ratio, in each pixel, of a spot centred there."""

    prior: Tensor

    def __init__(self, ndim: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.ndim, self.widths, self.unet = ndim, list(widths), UNet(ndim, widths)
        self.register_buffer("prior", torch.tensor(0.0))  # the log-odds of a centre in the training movies

    def forward(self, white: Tensor) -> Tensor:
        shape = white.shape[1:]
        padding = [side for size in reversed(shape) for side in (0, -size % self.unet.stride)]
        output = self.unet(functional.pad(torch.asinh(white / 3), padding)[:, None])
        return 4 * output[(slice(None), 0, *map(slice, shape))]

"""Convolutions in 8-bit integers, which an x86 processor multiplies at least twice as fast as floats."""

import platform

import torch
from torch import Tensor, nn
from torch.nn.modules.conv import _ConvNd

_LARGEST_WEIGHT = 63  # AVX2 adds two products in 16 bits, which larger weights could overflow
_FEWEST_PRODUCTS = 128  # per output value; below, rounding the input costs more than it saves
_CACHED = 2**17  # values that are rounded at once


class IntegerConvolution(nn.Module):
    """Floats in and out. Each input is rounded to 256 levels over its own range, so none is clipped."""

    def __init__(self, layer: _ConvNd, rectified: bool) -> None:
        super().__init__()
        self.activation = "relu" if rectified else "none"
        weight = layer.weight.detach().contiguous()
        self.steps = weight.flatten(1).abs().amax(dim=1).clamp(min=1e-20) / _LARGEST_WEIGHT
        self.bias = None if layer.bias is None else layer.bias.detach()
        self.geometry = layer.stride, layer.padding, layer.dilation, layer.groups
        levels = (weight / self.steps.view(-1, *[1] * (weight.ndim - 1))).round().char()
        self.packed = torch.ops.onednn.qconv_prepack(levels, self.steps, 1.0, 0, *self.geometry)

    def forward(self, features: Tensor) -> Tensor:
        low, high = min(features.amin().item(), 0), max(features.amax().item(), 0)
        step = max(high - low, 1e-20) / 254
        zero = round(-low / step)
        levels = torch.empty_like(features, dtype=torch.uint8)
        rows = max(_CACHED // features[:, :, 0].numel(), 1)
        for part, rounded in zip(features.split(rows, 2), levels.split(rows, 2), strict=True):
            rounded.copy_(torch.add(zero + 0.5, part, alpha=1 / step).int())  # a direct cast is slower
        weights = self.packed, self.steps, torch.zeros(len(self.steps), dtype=torch.int64), self.bias
        as_floats: tuple = 1.0, 0, torch.float32, self.activation, [], ""
        return torch.ops.onednn.qconv_pointwise(levels, step, zero, *weights, *self.geometry, *as_floats)


def pays_off(layer: nn.Module) -> bool:
    """Never for the layer that sees the image, whose dim cells need finer levels."""
    return (
        isinstance(layer, nn.Conv2d | nn.Conv3d)
        and layer.padding_mode == "zeros"
        and not isinstance(layer.padding, str)
        and layer.in_channels > 1
        and layer.weight[0].numel() >= _FEWEST_PRODUCTS
        and layer.weight.is_cpu
        and torch.backends.mkldnn.is_available()
        and platform.machine().lower() in ("x86_64", "amd64")
    )

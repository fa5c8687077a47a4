"""Networks that map an image to a foreground logit and a truncated boundary distance.

The distance is in units of its truncation, so it lies between 0 and 1.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from jointtrack.core.errors import InputError
from jointtrack.core.registry import Registry


class Network(nn.Module):
    """Takes (batch, 1, *space) to (batch, 2, *space). Each side must be a multiple of `stride`."""

    stride: int


networks: Registry[type[Network]] = Registry("networks", __package__)


def _layer(name: str, ndim: int) -> type[nn.Module]:
    return getattr(nn, f"{name}{ndim}d")


def _block(ndim: int, inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        _layer("Conv", ndim)(inputs, outputs, size, stride, padding=(size - stride + 1) // 2, bias=False),
        _layer("BatchNorm", ndim)(outputs),
        nn.ReLU(inplace=True),
    )


@networks.add("unet")
class UNet(Network):
    """A U-Net whose finest level is at half resolution, where convolutions are far cheaper per weight."""

    def __init__(self, ndim: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.stride = 2 ** len(widths)
        self.down = nn.ModuleList(
            nn.Sequential(
                _block(ndim, finer, width, size=6 if finer == 1 else 2, stride=2), _block(ndim, width, width)
            )
            for finer, width in pairwise([1, *widths])
        )
        self.up = nn.ModuleList(
            _layer("ConvTranspose", ndim)(coarser, width, 2, 2) for width, coarser in pairwise(widths)
        )
        self.merge = nn.ModuleList(
            nn.Sequential(_block(ndim, width, width), _block(ndim, width, width)) for width in widths[:-1]
        )
        self.head = _layer("ConvTranspose", ndim)(widths[0], 2, 4, 2, padding=1)

    def forward(self, image: Tensor) -> Tensor:
        levels = [image]
        for down in self.down:
            levels.append(down(levels[-1]))
        features = levels.pop()
        for up, merge in zip(reversed(self.up), reversed(self.merge), strict=True):
            features = merge(up(features).add_(levels.pop()))
        return self.head(features)


@networks.add("multiresolution")
class MultiresolutionCNN(Network):
    """The network of section 5.4.3: a segment per resolution, coarsest first, each fed the image again.

    Departures: batch normalisation, without which 16 layers do not train in minutes, and no ReLU on the
    distance, which is clipped when it is stored.
    """

    def __init__(self, ndim: int, widths: Sequence[int], depths: Sequence[int]) -> None:
        super().__init__()
        self.stride = 2 ** len(widths)  # leaves the coarsest segment two pixels to reflect
        self.shrink = nn.ModuleList(_layer("AvgPool", ndim)(2**k) for k in reversed(range(len(widths))))
        self.up = nn.ModuleList(
            _layer("ConvTranspose", ndim)(coarser, width, 2, 2) for coarser, width in pairwise(widths)
        )
        self.segments = nn.ModuleList()
        for level, (width, depth) in enumerate(zip(widths, depths, strict=True)):
            segment = nn.Sequential()
            for inputs in [width + 1 if level else 1] + [width] * (depth - 1):
                segment.append(_layer("Conv", ndim)(inputs, width, 3, padding=1, padding_mode="reflect"))
                segment.extend([_layer("BatchNorm", ndim)(width), nn.LeakyReLU(inplace=True)])
            self.segments.append(segment)
        self.head = _layer("Conv", ndim)(widths[-1], 2, 1)

    def forward(self, image: Tensor) -> Tensor:
        features = self.segments[0](self.shrink[0](image))
        for up, shrink, segment in zip(self.up, self.shrink[1:], self.segments[1:], strict=True):
            features = segment(torch.cat([up(features), shrink(image)], dim=1))
        return self.head(features)


@networks.add("window")
class WindowMLP(Network):
    """The perceptron of section 5.4.2, which sees `size` pixels (λ_rf) along each axis around each pixel.

    Sliding it over the image is one convolution of that size, followed by 1 × 1 ones. Departures: batch
    normalisation, and no sigmoid on the distance, which is clipped when it is stored.
    """

    stride = 1

    def __init__(self, ndim: int, size: int, widths: Sequence[int]) -> None:
        super().__init__()
        if not widths or not all(isinstance(n, int) and n > 0 for n in (size, *widths)):
            raise InputError(f"The window has size={size} and widths={widths}. Give positive whole numbers.")
        self.layers = nn.Sequential(
            _block(ndim, 1, widths[0], size),
            *(_block(ndim, inputs, outputs, 1) for inputs, outputs in pairwise(widths)),
            _layer("Conv", ndim)(widths[-1], 2, 1),
        )

    def forward(self, image: Tensor) -> Tensor:
        return self.layers(image)[(..., *map(slice, image.shape[2:]))]  # an even size adds a pixel

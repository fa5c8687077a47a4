"""A network that gives its output faster, and can no longer be trained."""

import copy
import itertools

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.conv import _ConvNd, _ConvTransposeNd
from torch.nn.utils import fuse_conv_bn_eval

from jointtrack.detect.integers import IntegerConvolution, pays_off


def _every_other(phase: tuple[int, ...]) -> tuple[slice, ...]:
    return slice(None), slice(None), *(slice(start, None, 2) for start in phase)


class Interleaved(nn.Module):
    """A transposed convolution of size 4, stride 2 and padding 1, as a plain one with an output per phase.

    Libraries vectorise over output channels, and so are slow on a head that has only two.
    """

    def __init__(self, layer: _ConvTransposeNd) -> None:
        super().__init__()
        self.ndim = ndim = layer.weight.ndim - 2
        self.phases = list(itertools.product((0, 1), repeat=ndim))
        weight = layer.weight.transpose(0, 1).flip(list(range(2, 2 + ndim)))
        parts = [weight[_every_other(phase)] for phase in self.phases]
        self.layer = getattr(nn, f"Conv{ndim}d")(1, 1, 2, padding=1, device="meta")
        self.layer.weight = nn.Parameter(torch.cat(parts))
        self.layer.bias = None if layer.bias is None else nn.Parameter(layer.bias.repeat(len(parts)))

    def forward(self, features: Tensor) -> Tensor:
        parts, shape = self.layer(features).chunk(len(self.phases), dim=1), features.shape[2:]
        output = features.new_empty(*parts[0].shape[:2], *(2 * n for n in shape))
        for phase, part in zip(self.phases, parts, strict=True):
            inside = [slice(start, start + n) for start, n in zip(phase, shape, strict=True)]
            output[_every_other(phase)] = part[..., *inside]
        return output


def _is_head(layer: nn.Module) -> bool:
    if not isinstance(layer, _ConvTransposeNd):
        return False
    return set(zip(layer.kernel_size, layer.stride, layer.padding, strict=True)) == {(4, 2, 1)}


def _fold(layers: nn.Sequential, exact: bool) -> None:
    given = list(layers)
    for at, (before, layer, after) in enumerate(zip(given, given[1:], [*given[2:], None], strict=False)):
        if isinstance(before, _ConvNd) and isinstance(layer, _BatchNorm):
            fused = fuse_conv_bn_eval(before, layer, isinstance(before, _ConvTransposeNd))
            layers[at], layers[at + 1] = fused, nn.Identity()
            if pays_off(fused) and not exact:
                rectified = isinstance(after, nn.ReLU) and isinstance(fused, nn.Conv2d)  # oneDNN's limit
                layers[at] = IntegerConvolution(fused, rectified)
                if rectified:
                    layers[at + 2] = nn.Identity()


@torch.no_grad()
def lean(network: nn.Module, exact: bool) -> nn.Module:
    """A copy with batch normalisation folded into the convolutions before it.

    Unless `exact`, those run in integers where that is faster.
    """
    network = copy.deepcopy(network).eval()
    for module in list(network.modules()):
        for name, child in list(module.named_children()):
            if _is_head(child):
                setattr(module, name, Interleaved(child))  # type: ignore[arg-type]
        if isinstance(module, nn.Sequential):
            _fold(module, exact)
    return network

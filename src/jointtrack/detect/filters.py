"""The multi-scale filters that the pixel forest sees, in 2D and 3D. Lengths are in the unit of `spacing`."""

import itertools
import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

_REACH = 2.5  # of a Gaussian, in σ
_SLAB_PIXELS = 2**21


def feature_count(ndim: int, scales: int) -> int:
    return scales * (3 + 2 * ndim)


def _shifts(image: Tensor, axis: int, offsets: Sequence[int]) -> list[Tensor]:
    """Views of the image moved along an axis, with its edge repeated."""
    length, reach = image.shape[axis], max(offsets)
    shape = list(image.shape)
    shape[axis] = reach
    first, last = (image.narrow(axis, at, 1).expand(shape) for at in (0, length - 1))
    padded = torch.cat([first, image, last], axis)
    return [padded.narrow(axis, reach + offset, length) for offset in offsets]


def blur(image: Tensor, sigma: float, spacing: Sequence[float], smooth: float = 0) -> Tensor:
    """A Gaussian filter. In an image that is `smooth` at some scale, taps may lie that far apart."""
    for axis, pixel in enumerate(spacing):
        stride = max(int(1.3 * smooth / pixel), 1)
        reach = round(_REACH * sigma / pixel / stride) * stride
        if reach:
            offsets = range(-reach, reach + 1, stride)
            weights = [math.exp(-((offset * pixel / sigma) ** 2) / 2) for offset in offsets]
            shifts, total = _shifts(image, axis, offsets), sum(weights)
            image = shifts[0] * (weights[0] / total)
            for shift, weight in zip(shifts[1:], weights[1:], strict=True):
                image.add_(shift, alpha=weight / total)
    return image


def _derivatives(image: Tensor, spacing: Sequence[float]) -> tuple[list[Tensor], list[Tensor]]:
    """The gradient, and the Hessian's upper triangle row by row."""
    gradient, hessian = [], []
    for axis, pixel in enumerate(spacing):
        before, after = _shifts(image, axis, (-1, 1))
        gradient.append((after - before).mul_(0.5 / pixel))
        hessian.append((after + before).sub_(image, alpha=2).mul_(1 / pixel**2))
        for other in range(axis + 1, len(spacing)):
            before, after = _shifts(gradient[-1], other, (-1, 1))
            hessian.append((after - before).mul_(0.5 / spacing[other]))
    return gradient, hessian


def eigenvalues(upper: Sequence[Tensor]) -> list[Tensor]:
    """Of symmetric 2 × 2 or 3 × 3 matrices, largest first. A general solver takes a hundred times longer."""
    if len(upper) == 3:
        a, b, c = upper
        mean, half = (a + c).mul_(0.5), (a - c).mul_(0.5)
        radius = half.mul_(half).addcmul_(b, b).sqrt_()
        return [mean + radius, mean - radius]
    a, b, c, d, e, f = upper
    mean = (a + d + f) / 3
    spread = (((a - mean) ** 2 + (d - mean) ** 2 + (f - mean) ** 2 + 2 * (b * b + c * c + e * e)) / 6).sqrt()
    a, b, c, d, e, f = (entry / spread.clamp(min=1e-18) for entry in (a - mean, b, c, d - mean, e, f - mean))
    determinant = a * (d * f - e * e) - b * (b * f - e * c) + c * (b * e - d * c)
    angle = (determinant / 2).clamp(-1, 1).acos() / 3
    return [mean + 2 * spread * (angle - 2 * math.pi * k / 3).cos() for k in range(3)]


def responses(image: Tensor, scales: Sequence[float], spacing: Sequence[float]) -> Tensor:
    """Shape (features, *space). Each of the rising scales gives, in this order: the smoothed image, its
    gradient magnitude, Laplacian and Hessian eigenvalues, and the eigenvalues of the structure tensor, which
    averages the gradients of the scale before.
    """
    found = image.new_empty(len(scales), feature_count(image.ndim, 1), *image.shape)
    gradient = _derivatives(image, spacing)[0]
    for features, (finer, scale) in zip(found, itertools.pairwise([0.0, *scales]), strict=True):
        pairs = itertools.combinations_with_replacement(gradient, 2)
        structure = eigenvalues([blur(one * other, scale, spacing, finer) for one, other in pairs])
        image = blur(image, math.sqrt(scale**2 - finer**2), spacing, finer)
        gradient, hessian = _derivatives(image, spacing)
        curvatures = eigenvalues(hessian)
        magnitude = _total([slope * slope for slope in gradient]).sqrt_()
        torch.stack([image, magnitude, _total(curvatures), *curvatures, *structure], out=features)
    return found.flatten(0, 1)


def _total(terms: list[Tensor]) -> Tensor:
    return sum(terms[1:], terms[0])


def slabs(
    image: Tensor, scales: Sequence[float], spacing: Sequence[float], pixels: int = _SLAB_PIXELS
) -> Iterator[tuple[slice, Tensor]]:
    """The `responses` of one range of rows after another, so that a large frame takes bounded memory."""
    halo = math.ceil((_REACH + 1) * sum(scales) / spacing[-2]) + 2
    rows = max(pixels * image.shape[-2] // image.numel(), halo)
    for start in range(0, image.shape[-2], rows):
        before = min(start, halo)
        found = responses(image[..., start - before : start + rows + halo, :], scales, spacing)
        yield slice(start, start + rows), found[..., before : before + rows, :]

"""Filtering frames into standard deviations of their noise. Tensors have shape (frames, [z], y, x)."""

import math
from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

_BLOCK = 3  # the side of a background block, in spot widths
_BACKGROUND = 3.5  # its smoothing, in blocks
_NOISE_BLOCK = 16  # px
_QUIETEST = 0.03  # of the mean signal; a drawing has no noise to measure against
_SPIKE = 6.0  # a pixel this far above what its neighbours allow is hot, or was hit by a cosmic ray


def correlate(frames: Tensor, widths: Sequence[float], reach: float = 3) -> Tensor:
    """With a Gaussian whose part inside the frame is scaled to keep the variance of white noise."""
    for axis, width in enumerate(widths, 1):
        size = frames.shape[axis]
        result, total = frames.clone(), frames.new_ones(size)
        for shift in range(1, min(round(reach * width), size - 1) + 1):
            weight, length = math.exp(-((shift / width) ** 2) / 2), size - shift
            for to, source in [(shift, 0), (0, shift)]:
                result.narrow(axis, to, length).add_(frames.narrow(axis, source, length), alpha=weight)
                total[to : to + length] += weight**2
        frames = result.mul_(total.rsqrt().view(-1, *[1] * (frames.ndim - axis - 1)))
    return frames


@lru_cache(32)
def _smoother(size: int, width: float, device: torch.device) -> Tensor:
    """Each column fits a line under Gaussian weights. Unlike their mean, it follows a slope to the edge."""
    offset = (torch.arange(size, device=device)[:, None] - torch.arange(size, device=device)) / width
    weight = torch.exp(-(offset**2) / 2) * (offset.abs() < 5)
    weight *= (weight * offset**2).sum(0) + 1e-6 - offset * (weight * offset).sum(0)
    return weight / weight.sum(0)


def smooth(blocks: Tensor, width: float) -> Tensor:
    for size in blocks.shape[1:]:
        blocks = blocks.movedim(1, -1) @ _smoother(size, width, blocks.device)
    return blocks


def pool(frames: Tensor, sides: Sequence[float]) -> Tensor:
    """The means of blocks of about these sides."""
    shape = [max(round(size / side), 1) for size, side in zip(frames.shape[1:], sides, strict=True)]
    return functional.interpolate(frames[:, None], shape, mode="area")[:, 0]


def spread_out(coarse: Tensor, shape: Sequence[int]) -> Tensor:
    mode = "bilinear" if len(shape) == 2 else "trilinear"
    return functional.interpolate(coarse[:, None], tuple(shape), mode=mode)[:, 0]


def _quantile(values: Tensor, share: float) -> Tensor:
    some = values.flatten()[::7]
    return some.kthvalue(math.ceil(share * len(some))).values


def background(frames: Tensor, widths: Sequence[float]) -> Tensor:
    """A smooth level in each frame, which bright spots hardly raise."""
    blocks = pool(frames, [max(_BLOCK * width, 1) for width in widths])
    # The first guess must not be pulled far by a speck that is a thousand times too bright.
    level = smooth(blocks.clamp(max=_quantile(blocks, 0.995)), _BACKGROUND)
    for _ in range(3):
        rest = blocks - level
        middle = _quantile(rest, 0.5)
        noise = 1.25 * (middle - rest[rest <= middle]).mean()
        level += smooth(rest.clamp(max=middle + 2 * noise), _BACKGROUND)
    return spread_out(level, frames.shape[1:])


def roughness(frames: Tensor, axis: int) -> Tensor:
    """The fourth difference, scaled to keep white noise. It removes nearly all of a spot."""
    return frames.diff(n=4, dim=axis) / math.sqrt(70)


def noise(signal: Tensor, least: Tensor) -> Tensor:
    """The standard deviation of a pixel. It varies slowly over the field, and falls as a sample bleaches."""
    rows = signal[..., ::3, :]
    rough = roughness(rows, -1).abs()
    each = rough.clamp_(max=4 * rough.mean()).mean(dim=tuple(range(1, signal.ndim)), keepdim=True)
    louder = (each / (1.05 * each.mean() + 1e-30)).clamp(min=1)
    rough = rough.mean(dim=0, keepdim=True) * math.sqrt(math.pi / 2)
    level = smooth(pool(rough, [math.inf, _NOISE_BLOCK / 3, _NOISE_BLOCK][4 - signal.ndim :]), 2.0)
    least = torch.maximum(level.mean() / 2, _QUIETEST * rows.abs().mean()).clamp(min=least)
    return spread_out(level.clamp(min=least), signal.shape[1:]) * louder


def whiten(frames: Tensor, widths: Sequence[float]) -> tuple[Tensor, Tensor]:
    """The frames less their background and over their noise, and that noise."""
    signal = background(frames, widths).neg_().add_(frames)
    # No noise is below that of rounding, to whole counts or to single precision.
    rounding = (frames[0].frac() == 0).all() / math.sqrt(12) + 1e-5 * frames[0].abs().mean() + 1e-20
    level = noise(signal, rounding)
    white = signal.div_(level)
    inner, allowed = white[..., 1:-1], (white[..., 2:] + white[..., :-2]).clamp_(min=0).mul_(3).add_(_SPIKE)
    inner.masked_fill_(inner > allowed, 0)
    return white, level


def local_maxima(scores: Tensor, least: float) -> Tensor:
    """Shape (peaks, 1 + ndim): frame and pixel, in order. Of equal neighbours, the last is the peak."""
    highest = scores
    for axis in range(1, scores.ndim):
        size, wider = scores.shape[axis] - 1, highest.clone()
        for to, source in [(1, 0), (0, 1)]:
            wider.narrow(axis, to, size).clamp_(min=highest.narrow(axis, source, size))
        highest = wider
    is_peak = scores >= highest.clamp_(min=least)
    for axis in range(1, scores.ndim):
        size = scores.shape[axis] - 1
        is_peak.narrow(axis, 0, size).logical_and_(~is_peak.narrow(axis, 1, size))
    return is_peak.nonzero()

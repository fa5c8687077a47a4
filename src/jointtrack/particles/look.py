"""What a movie's spots and noise look like."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from jointtrack.core.backend import to_host
from jointtrack.particles.backdrop import Backdrop, exposed, has_edges
from jointtrack.particles.peaks import CERTAIN, STRONG, around, logarithm, parabola, weighted_median
from jointtrack.particles.significance import (
    correlate,
    local_maxima,
    pool,
    roughness,
    smooth,
    spread_out,
    whiten,
)

_SAMPLE_PIXELS = 2**20
_USUAL_WIDTH = 1.35  # px, for spots that are too faint to measure
_BROAD_WIDTH = 4.0  # px; a backdrop for spots this wide spares any that are yet to be measured
_NARROWEST = 0.6


@dataclass(frozen=True)
class Look:
    """
    Attributes:
        dark: Whether spots are darker than the background.
        widths: The standard deviation of a spot along each axis, in pixels.
        excess: How much noisier the filtered frames are than white noise would make them.
        flicker: The share of that noise's variance that is new in each frame, and so makes positions jitter.
        gain: The variance that a unit of signal adds to a pixel, by shot noise.
        edges: Whether the background has any, so that it needs a `Backdrop`.
    """

    dark: bool
    widths: tuple[float, ...]
    excess: float
    flicker: float
    gain: float
    edges: bool

    def backdrop(self, frames: np.ndarray) -> Backdrop:
        return Backdrop(frames, exposed(frames), self.widths if self.edges else None)

    def whitened(self, backdrop: Backdrop, chosen: np.ndarray, device: torch.device) -> tuple[Tensor, Tensor]:
        """These frames with bright spots, in units of their noise, and that noise: 0 in the padding."""
        frames, loudness = (tensor.to(device) for tensor in backdrop.removed(chosen))
        white, noise = whiten(frames.neg_() if self.dark else frames, self.widths)
        return white.div_(self.excess), noise.mul_(self.excess * loudness)


def estimate_look(
    frames: np.ndarray, dark: bool | None, widths: Sequence[float] | None, device: torch.device
) -> Look:
    """From a few pairs of frames all over the movie. `dark` and `widths` are kept if they are given."""
    times = exposed(frames)

    def backdrop(widths: Sequence[float], dark: bool | None) -> Backdrop:
        return Backdrop(frames, times, widths if has_edges(frames, times, widths, dark) else None)

    first = backdrop(widths or [1, _BROAD_WIDTH, _BROAD_WIDTH][1 - frames.ndim :], dark)
    look = _look(first, dark, widths, device)
    closer = backdrop(look.widths, look.dark)
    return look if closer.widths == first.widths else _look(closer, look.dark, widths, device)


def _look(
    backdrop: Backdrop, dark: bool | None, widths: Sequence[float] | None, device: torch.device
) -> Look:
    times = backdrop.times
    pairs = min(max(_SAMPLE_PIXELS // (2 * backdrop.frames[0].size), 1), len(times) // 2)
    chosen = (np.linspace(0, len(times) - 2, pairs).astype(int)[:, None] + [0, 1]).ravel() if pairs else [0]
    sample = backdrop.removed(times[chosen])[0].to(device)
    planes = sample.flatten(0, -3)
    octaves = [
        pool(planes, [side] * 2) for side in (1, 2, 4, 8) if side == 1 or min(planes.shape[1:]) >= 24 * side
    ]
    if dark is None:
        dark = sum(_skewness(octave) / 2**number for number, octave in enumerate(octaves)) < 0
    sign = -1 if dark else 1
    if widths is None:
        found = [len(local_maxima(_filtered(sign * octave, [_USUAL_WIDTH] * 2)[0], 5)) for octave in octaves]
        # A coarser octave has to find clearly more, since it finds the finer one's spots as well.
        octave = np.argmax(np.array(found) / 1.5 ** np.arange(len(found))) if max(found) >= len(sample) else 0
        widths = _fit_widths(sign * sample, np.array([1, *[_USUAL_WIDTH * 2**octave] * 2])[1 - sample.ndim :])
    scores, excess = _filtered(sign * sample, widths)
    noise = excess, _flicker(scores), _gain(sign * sample, scores)
    return Look(bool(dark), tuple(map(float, widths)), *noise, bool(backdrop.widths))


def _skewness(planes: Tensor) -> float:
    """Of the fine detail, whose outliers lie on the side of the spots. No single speck may decide it."""
    detail = planes - spread_out(smooth(pool(planes, [4, 4]), 1.5), planes.shape[1:])
    detail = correlate(detail, [_USUAL_WIDTH] * 2)
    return float((detail / detail.abs().mean().clamp(min=1e-30)).clamp(-8, 8).pow(3).mean())


def _filtered(frames: Tensor, widths: Sequence[float]) -> tuple[Tensor, float]:
    """The matched filter's map, and `Look.excess`. That shows in the low values, which no spot gives."""
    scores = correlate(whiten(frames, widths)[0], widths)
    low, high = np.quantile(to_host(scores.flatten()[::11]), [0.02, 0.25])
    spread = (high - low) / 1.379  # as a normal distribution has them
    excess = max(float(spread) / 1.15, 1.0)  # faint spots widen it a little
    return scores / excess, excess


def _fit_widths(frames: Tensor, widths: np.ndarray) -> list[float]:
    """Under a filter of width σ, the logarithm of a spot of width s has the curvature 1 / (s² + σ²)."""
    widest = np.array(frames.shape[1:]) / 4
    for _ in range(5):
        scores = _filtered(frames, widths.tolist())[0]
        peaks = to_host(local_maxima(scores, STRONG))
        height, _, curvature = parabola(
            logarithm(around(to_host(scores), peaks[:, 0], peaks[:, 1:])[1]), len(widths)
        )
        height = np.exp(height)
        if (height - CERTAIN).clip(min=0).sum() < 10:  # peaks of noise would make spots seem narrow
            break
        typical = height > weighted_median(height, (height - STRONG).clip(0, 10)) / 2
        variance = 1 / np.median(np.einsum("ndd->nd", curvature[typical]), axis=0).clip(min=1e-4) - widths**2
        earlier, widths = (
            widths,
            np.sqrt(variance.clip(min=0)).clip(_NARROWEST, np.minimum(2 * widths, widest)),
        )
        if np.abs(widths / earlier - 1).max() < 0.15:
            break
    return widths.tolist()


def _flicker(scores: Tensor) -> float:
    if len(scores) == 1:
        return 1.0
    change = float((scores[1::2] - scores[::2]).flatten()[::11].abs().median()) / (0.6745 * math.sqrt(2))
    return min(max((change / 0.9) ** 2, 0.01), 1.0)  # chance alone lowers it a little


def _gain(frames: Tensor, scores: Tensor) -> float:
    """The slope of a pixel's variance on its level. The filtered frames are the instrument for that level."""
    variance = roughness(roughness(frames, -1), -2).square()
    level, instrument = frames[..., 2:-2, 2:-2], scores[..., 2:-2, 2:-2]
    instrument = instrument - instrument.mean()
    slope = float((variance * instrument).mean() / ((level - level.mean()) * instrument).mean())
    return slope if math.isfinite(slope) else 0.0

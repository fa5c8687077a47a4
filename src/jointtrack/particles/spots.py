"""From a movie to the peaks of a score map, however faint. The sampler decides which are particles."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from jointtrack.core.backend import to_host
from jointtrack.core.movie import Movie
from jointtrack.core.threads import map_threads
from jointtrack.particles.look import Look
from jointtrack.particles.peaks import CERTAIN, Peaks, around, deblend, locate, summit
from jointtrack.particles.points import Points
from jointtrack.particles.significance import correlate, local_maxima

_LOWEST = 1.0  # even for the faintest particles, a lower peak speaks less for one than no peak at all

# Takes whitened frames and the matched filter's map of them to peaks, and perhaps to their evidence.
Scorer = Callable[[Tensor, Tensor, np.ndarray], tuple[Peaks, np.ndarray | None]]


@dataclass(frozen=True)
class Spots:
    """`error` is each point's standard error along each axis, in pixels; `amplitude` is its peak signal."""

    points: Points
    error: np.ndarray
    amplitude: np.ndarray


def _peaks(scores: Tensor, least: float, widths: np.ndarray) -> Peaks:
    found = to_host(local_maxima(scores, least))
    return locate(to_host(scores), found[:, 0], found[:, 1:], widths)


def matched(_: Tensor, scores: Tensor, widths: np.ndarray) -> tuple[Peaks, None]:
    return deblend(to_host(scores), _peaks(scores, _LOWEST, widths), widths), None


def certain(white: Tensor, scores: Tensor, widths: np.ndarray) -> tuple[Peaks, None]:
    peaks = matched(white, scores, widths)[0]
    return peaks.select(peaks.height > CERTAIN), None


def clipped(low: float, high: float) -> Scorer:
    """The filter of 3.3.2: a 3 × 3 Gaussian with σ = 1, cut at two levels, here in units of its noise."""

    def score(white: Tensor, _: Tensor, widths: np.ndarray) -> tuple[Peaks, None]:
        peaks = _peaks(correlate(white, [1] * len(widths), reach=1), low, widths)
        return replace(peaks, height=peaks.height.clip(low, high)), None

    return score


def learned(log_ratios: Callable[[Tensor], Tensor]) -> Scorer:
    """From a network that gives each pixel the log-likelihood ratio of holding the centre of a spot."""

    def score(white: Tensor, scores: Tensor, widths: np.ndarray) -> tuple[Peaks, np.ndarray]:
        ratios = log_ratios(white)
        found = to_host(local_maxima(ratios, 0))
        centre, values = around(to_host(ratios), found[:, 0], found[:, 1:])
        position = centre + summit(values, np.full(len(widths), 0.1))[0]
        height = around(to_host(scores), found[:, 0], position)[1].max(axis=1).clip(min=_LOWEST)
        return Peaks(found[:, 0], position, height, np.zeros(len(height))), np.logaddexp.reduce(
            values, axis=1
        )

    return score


def find_spots(movie: Movie, look: Look, scorer: Scorer, device: torch.device) -> Spots:
    widths, spacing, ndim = np.array(look.widths), np.array(movie.spacing), len(movie.shape)
    backdrop = look.backdrop(movie.frames)

    def search(frames: np.ndarray) -> tuple[Peaks, np.ndarray | None, np.ndarray]:
        white, noise = look.whitened(backdrop, frames, device)
        peaks, evidence = scorer(white, correlate(white, look.widths), widths)
        inside = peaks.position.clip(0, np.array(movie.shape) - 1)
        level = to_host(noise)[(peaks.frame, *np.rint(inside).astype(int).T)]
        return replace(peaks, frame=frames[peaks.frame], position=inside), evidence, level

    parts, evidences, levels = zip(*map_threads(search, backdrop.chunks(), "frames"), strict=True)
    peaks = Peaks.joined(parts)
    order, noise = np.argsort(peaks.frame, kind="stable"), np.concatenate(levels)
    order = order[noise[order] > 0]
    peaks, noise = peaks.select(order), noise[order]
    evidence = None if evidences[0] is None else np.concatenate(evidences)[order] + np.log(spacing.prod())

    amplitude = peaks.height * noise / math.sqrt((math.sqrt(math.pi) * widths).prod())
    # A least-squares fit has the variance 2σ² / height² in white noise. The spot adds shot noise of its own.
    shot = look.gain * amplitude / noise**2 * (2 / 3) ** (ndim / 2 + 1)
    jitter = look.flicker + shot.clip(min=-look.flicker / 2)
    looseness = 2 * jitter * (1 + 3 * peaks.overlap) / (peaks.height * peaks.height.clip(min=3)).clip(min=2)
    points = Points(
        backdrop.times,
        np.array(movie.shape) * spacing,
        peaks.frame,
        peaks.position * spacing,
        looseness * np.mean((widths * spacing) ** 2),
        peaks.height,
        float((2 * math.sqrt(math.pi) * widths * spacing).prod()),
        evidence,
    )
    return Spots(points, np.sqrt(looseness)[:, None] * widths, amplitude)

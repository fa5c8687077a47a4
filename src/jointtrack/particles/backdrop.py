"""What a smooth background cannot follow: the edge of a bright cell, a border of zeros, a blank frame.

The level and the noise are measured on runs of frames, with medians that keep an edge but pass over a spot,
even one that stands still. All of this runs on the CPU, and only for a movie that `has_edges`.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from jointtrack.particles.significance import background, pool, roughness

_CHUNK_PIXELS = 2**21
_WINDOW = 12  # of the medians, in spot widths
_RUN = 12  # frames
_GLANCED, _BLOCKS = 7, 5  # frames, and blocks along a window, in which to look for edges
_STRIKING = 2.5  # the height in the score map from which an edge does harm
_QUIETEST = 0.25  # of the usual noise
_FINEST = 0.03  # of the contrast in a frame; it stands in for the noise of a drawing
_TINY = 1e-18


def exposed(frames: np.ndarray) -> np.ndarray:
    """The numbers of the frames that are not blank, or of all if that leaves nothing to link."""
    is_exposed = np.ptp(frames.reshape(len(frames), -1)[:, ::997], axis=1) > 0
    is_exposed[~is_exposed] = [np.ptp(frames[t]) > 0 for t in np.flatnonzero(~is_exposed)]
    return np.flatnonzero(is_exposed | (is_exposed.sum() < 2))


def _padding(frame: np.ndarray) -> np.ndarray:
    """The zeros at the ends of the rows, as registration leaves them, unless the image has zeros too."""
    is_zero, every = frame == 0, np.logical_and.accumulate
    if is_zero.sum() < min(frame.shape[-2:]):
        return np.zeros_like(is_zero)
    outside = every(is_zero, axis=-1) | every(is_zero[..., ::-1], axis=-1)[..., ::-1]
    inside = is_zero[~outside]
    return outside & (
        inside.size > 0.1 * frame.size and inside.sum() < min(outside.sum(), 0.002 * inside.size)
    )


def _medians(image: np.ndarray, windows: Sequence[float], is_noisy: bool) -> np.ndarray:
    """Along y and then x. SciPy's median is quick in one dimension only, so the lines are joined.

    Repeating the border's pixels keeps an edge there, but also the noise of an image from a single frame.
    """
    for window in windows[-2:]:
        half, lines = round(window / 2), image.swapaxes(-1, -2)
        padded = np.pad(
            lines, [(0, 0)] * (lines.ndim - 1) + [(half, half)], "reflect" if is_noisy else "edge"
        )
        image = ndimage.median_filter(padded.ravel(), 2 * half + 1).reshape(padded.shape)[..., half:-half]
    return image.copy()


def _sharp_part(level: np.ndarray, widths: Sequence[float]) -> np.ndarray:
    return level - background(torch.from_numpy(level)[None], widths)[0].numpy()


def _roughness(frames: np.ndarray) -> np.ndarray:
    return roughness(torch.from_numpy(frames), -1).abs().numpy()


def has_edges(frames: np.ndarray, times: np.ndarray, widths: Sequence[float], dark: bool | None) -> bool:
    """Whether a smooth background would leave ridges that pass for spots of these widths."""
    some = frames[times[np.linspace(0, len(times) - 1, _GLANCED).astype(int)]].astype(np.float32)
    if any(_padding(frame).any() for frame in some):
        return True
    blocks = pool(torch.from_numpy(some), [max(_WINDOW / _BLOCKS * width, 1) for width in widths]).numpy()
    emptiest = np.sort(blocks, axis=0)[{False: 1, None: _GLANCED // 2, True: -2}[dark]]
    ridges = _sharp_part(
        _medians(emptiest, [_BLOCKS - 1] * 2, len(times) == 1), [_BLOCKS / _WINDOW] * len(widths)
    )
    height = np.abs(ridges).max() * math.prod(2 * math.sqrt(math.pi) * width for width in widths) ** 0.5
    # A mean deviation would understate the noise of single photons.
    noise = np.median(np.square(_roughness(some[..., ::7, :])).reshape(_GLANCED, -1).mean(axis=1)) ** 0.5
    contrast = np.ptp(np.quantile(blocks[0], [0.002, 0.998]))
    return bool(height > _STRIKING * max(noise, _FINEST * contrast))


def _mean_of_real(values: np.ndarray, is_real: np.ndarray) -> np.ndarray:
    """Over the frames. A pixel that is never real takes that of the nearest which is."""
    count = is_real.sum(axis=0, dtype=np.float32)
    mean = values.sum(axis=0, where=is_real) / count.clip(min=1)
    if count.all() or not count.any():
        return mean
    nearest = ndimage.distance_transform_edt(count == 0, return_distances=False, return_indices=True)
    return mean[tuple(nearest)]


class _Scene(NamedTuple):
    """Images of the background's level, of the sharp part of that, and of the noise."""

    level: np.ndarray
    edges: np.ndarray
    noise: np.ndarray

    @classmethod
    def of(cls, frames: np.ndarray, widths: Sequence[float]) -> "_Scene":
        windows, is_real = [_WINDOW * width for width in widths], ~np.stack([*map(_padding, frames)])
        ordered = np.sort(np.where(is_real, frames, _mean_of_real(frames, is_real)), axis=0)
        quarter = len(frames) // 4
        steady = ordered[quarter : len(frames) - quarter].mean(axis=0)  # without the spots that pass by
        # Beside an edge a median is off by about the noise, hence the blur.
        level = _medians(ndimage.uniform_filter(steady, 3, axes=(-2, -1)), windows, len(frames) == 1)
        # It also cuts bends short, so an edge may shift a little.
        shift = [1, *(2 * round(window / 8) + 1 for window in windows[-2:])][-level.ndim :]
        leeway = ndimage.morphological_gradient(level, shift) / 2
        level += (steady - level).clip(-leeway, leeway)
        rough = _mean_of_real(_roughness(frames - level), is_real[..., 4:] & is_real[..., :-4])
        rough = np.pad(rough, [(0, 0)] * (rough.ndim - 1) + [(2, 2)], "edge") * math.sqrt(math.pi / 2)
        noise = np.maximum(_medians(rough, windows, len(frames) == 1), np.minimum(rough, leeway / 2))
        return cls(level, _sharp_part(level, widths), noise)

    def towards(self, later: "_Scene", share: float) -> "_Scene":
        shares = share, share, min(max(share, 0), 1)  # noise must stay positive
        return _Scene(*(a + part * (b - a) for a, b, part in zip(self, later, shares, strict=True)))

    def levelled(self, frame: np.ndarray, change: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """See `Backdrop.removed`. The `change` of an edge from run to run counts as noise."""
        is_real, rest = ~_padding(frame), frame - self.level
        relief = (self.level - self.level.mean(where=is_real)) * is_real
        usual = np.square(self.noise).sum() / (self.noise.sum() + _TINY) + _TINY
        # The background flickers with the lamp. A faint relief cannot show by how much.
        rest -= relief * np.vdot(rest, relief) / (np.vdot(relief, relief) + 1000 * usual**2)
        rest -= np.median(rest[is_real][::7])
        divisor = np.maximum(self.noise, change * self.noise.any()).clip(min=_QUIETEST * usual)
        even = rest * is_real * (usual / divisor)
        # A quiet part would make the noise beside it seem lower than it is, so it is topped up.
        kept = self.noise * is_real / divisor
        even[kept < 1] += np.random.default_rng(seed).normal(0, usual * np.sqrt(1 - kept[kept < 1] ** 2))
        return even, divisor / usual * is_real


class Backdrop:
    """Of the frames at these times, given the widths of their spots. With none, they are left as they are."""

    def __init__(self, frames: np.ndarray, times: np.ndarray, widths: Sequence[float] | None) -> None:
        self.frames, self.times, self.widths = frames, times, tuple(widths or ())
        runs = np.array_split(times, math.ceil(len(times) / _RUN))
        self._middles = np.array([run.mean() for run in runs])
        self._scene = lru_cache(8)(lambda run: _Scene.of(frames[runs[run]].astype(np.float32), self.widths))

    def chunks(self) -> list[np.ndarray]:
        """The times, in parts that are worth filtering at once."""
        count = math.ceil(len(self.times) * self.frames[0].size / _CHUNK_PIXELS)
        return np.array_split(self.times, min(count, len(self.times)))

    def removed(self, chosen: np.ndarray) -> tuple[Tensor, Tensor]:
        """These frames with no edges and even noise, and what they were divided by: 0 in the padding."""
        frames = self.frames[chosen].astype(np.float32)
        if not self.widths:
            return torch.from_numpy(frames), torch.ones(())
        loudness, middles = np.empty_like(frames), self._middles
        for at, t in enumerate(chosen):
            # Cells move and bleach, so a frame's scene lies on the line through those of two runs.
            first = int(middles[1:-1].searchsorted(t))
            second = min(first + 1, len(middles) - 1)
            before, after = self._scene(first), self._scene(second)
            share = float(np.clip((t - middles[first]) / max(middles[second] - middles[first], 1), -1, 2))
            change = np.abs(after.edges - before.edges)
            frames[at], loudness[at] = before.towards(after, share).levelled(frames[at], change, t)
        return torch.from_numpy(frames), torch.from_numpy(loudness)

"""Bringing frames to the scale and brightness at which the network works."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from jointtrack.detect.bleaching import bleaching_gains

BRIGHTNESS_LEVELS = 32  # for each e-fold
_SAMPLE_SIZE = 1_000_000
_BLOCKS, _DEGREE = 24, 4  # along each axis, of the fit to uneven light


def resize(images: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Linear, antialiased resampling of the last axes of a tensor."""
    for axis, new in enumerate(shape, start=images.ndim - len(shape)):
        before, old, after = images.shape[:axis], images.shape[axis], images.shape[axis + 1 :]
        if old != new:
            plane = (old, math.prod(after)) if after else (math.prod(before), old)
            size = (new, plane[1]) if after else (plane[0], new)
            planes = functional.interpolate(
                images.reshape(-1, 1, *plane), size, mode="bilinear", antialias=True
            )
            images = planes.reshape(*before, new, *after)
    return images


def shifted(image: np.ndarray, offset: Sequence[int]) -> np.ndarray:
    """The image moved by whole pixels in (y, x), with its edge repeated."""
    for axis, step in zip((-2, -1), offset, strict=True):
        if step:
            image = image.take(np.arange(image.shape[axis]) - step, axis, mode="clip")
    return image


def shading(frames: np.ndarray) -> np.ndarray:
    """Uneven light in (y, x), less its median: the smooth surface that lies just under the darker pixels."""
    planes = frames[np.linspace(0, len(frames) - 1, 5).astype(int)].reshape(-1, *frames.shape[-2:])
    rows, columns = (np.linspace(0, n - 1, _BLOCKS * 8).round().astype(int) for n in frames.shape[-2:])
    blocks = planes[:, rows[:, None], columns].reshape(-1, _BLOCKS, 8, _BLOCKS, 8).astype(np.float64)
    floor = np.median(np.quantile(blocks, 0.2, axis=(2, 4)), axis=0).ravel()
    coarse, along_y, along_x = (
        np.polynomial.legendre.legvander((2 * np.arange(n) + 1) / n - 1, _DEGREE)
        for n in (_BLOCKS, *frames.shape[-2:])
    )
    basis, weight = np.kron(coarse, coarse), np.ones(len(floor))
    for _ in range(12):  # blocks far above the surface are full of cells
        terms = np.linalg.lstsq(basis * weight[:, None], floor * weight)[0]
        above = floor - basis @ terms
        weight = (1 + (above.clip(min=0) / (np.median(np.abs(above)) + 1e-12)) ** 2) ** -0.5 + 1e-3
    surface = along_y @ terms.reshape(_DEGREE + 1, -1) @ along_x.T
    return (surface - np.median(basis @ terms)).astype(np.float32)


class Brightness:
    """Shifts each frame's median to 0, and scales the movie so that its brightest details lie near 1.

    Scale, shading and bleaching are judged from the `typical` frames, or else from all.
    """

    def __init__(
        self,
        frames: np.ndarray,
        offset: Sequence[int] = (0, 0),
        flatten: bool = False,
        typical: np.ndarray | None = None,
    ) -> None:
        self.frames, self.offset, judged = frames, offset, frames if typical is None else typical
        self.shading = shading(judged) if flatten else None
        step = judged.size // _SAMPLE_SIZE | 1
        while math.gcd(step, frames.shape[-1]) > 1:  # or the sample would miss whole columns
            step += 2
        flat = judged.reshape(len(judged), -1)
        light = 0 if self.shading is None else np.broadcast_to(self.shading, frames.shape[1:]).flat[::step]
        self.median = np.array([np.median(f.reshape(-1)[::step].astype(np.float32) - light) for f in frames])
        sample = flat[:, ::step].astype(np.float32) - light
        median = np.median(sample, axis=1, keepdims=True)
        deviation = np.abs(sample - median)
        noise = np.median(deviation, axis=1, keepdims=True)
        usual = noise[:, 0] <= 3 * np.median(noise)  # not a flash
        # In a sparse movie even the top thousandth is noise, so also see what stands out in two pixels.
        beside = flat[:, np.minimum(np.arange(0, flat.shape[1], step) + 1, flat.shape[1] - 1)]
        lasting = np.minimum(deviation, np.abs(beside.astype(np.float32) - light - median))
        striking = lasting[(lasting > 8 * noise) & usual[:, None]]
        top = np.quantile(deviation[usual], 0.999)
        self.spread = float(max(top, np.quantile(striking, 0.8) if len(striking) else 0) or 1)
        self.gain = bleaching_gains(frames, judged)

    def frame(self, t: int, shape: tuple[int, ...], device: torch.device) -> Tensor:
        """Frame `t`, normalised, moved by `offset` and resampled to `shape`."""
        image = self.frames[t] if self.shading is None else self.frames[t] - self.shading
        pixels = torch.from_numpy(shifted(image, self.offset).astype(np.float32)).to(device)
        return resize((pixels - float(self.median[t])) / float(self.spread / self.gain[t]), shape)


def compress(image: Tensor) -> Tensor:
    """Lifts dim cells, which can be a hundred times fainter than their neighbours."""
    size = 8 * image.abs().clamp(max=1e9)
    asinh = torch.log(size + torch.sqrt(size * size + 1))  # PyTorch's own is not vectorised
    return asinh.copysign(image)


def quantise(levels: Tensor) -> Tensor:
    return levels.round().clamp(0, 255).byte()


def brightness_levels(image: Tensor) -> Tensor:
    """A normalised image as `Maps` stores it."""
    return quantise(128 + BRIGHTNESS_LEVELS * compress(image))

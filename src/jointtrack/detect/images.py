"""Bringing frames to the scale and brightness at which the network works."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

BRIGHTNESS_LEVELS = 32  # for each e-fold
_SAMPLE_SIZE = 1_000_000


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


class Brightness:
    """Shifts each frame's median to 0, and scales the movie so that its brightest details lie near 1."""

    def __init__(self, frames: np.ndarray, offset: Sequence[int] = (0, 0)) -> None:
        self.frames, self.offset = frames, offset
        step = frames.size // _SAMPLE_SIZE | 1
        while math.gcd(step, frames.shape[-1]) > 1:  # or the sample would miss whole columns
            step += 2
        flat = frames.reshape(len(frames), -1)
        sample = flat[:, ::step].astype(np.float32)
        self.median = np.median(sample, axis=1)
        deviation = np.abs(sample - self.median[:, None])
        noise = np.median(deviation, axis=1, keepdims=True)
        usual = noise[:, 0] <= 3 * np.median(noise)  # not a flash
        # In a sparse movie even the top thousandth is noise, so also see what stands out in two pixels.
        beside = flat[:, np.minimum(np.arange(0, flat.shape[1], step) + 1, flat.shape[1] - 1)]
        lasting = np.minimum(deviation, np.abs(beside - self.median[:, None]))
        striking = lasting[(lasting > 8 * noise) & usual[:, None]]
        top = np.quantile(deviation[usual], 0.999)
        self.spread = float(max(top, np.quantile(striking, 0.8) if len(striking) else 0) or 1)

    def frame(self, t: int, shape: tuple[int, ...], device: torch.device) -> Tensor:
        """Frame `t`, normalised, moved by `offset` and resampled to `shape`."""
        pixels = torch.from_numpy(shifted(self.frames[t], self.offset).astype(np.float32)).to(device)
        return resize((pixels - float(self.median[t])) / self.spread, shape)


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

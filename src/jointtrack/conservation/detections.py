"""Detections, and what the object-count forest sees of each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage

from jointtrack.detect.components import depth
from jointtrack.detect.filters import blur
from jointtrack.detect.images import compress

# Lengths are in cell diameters. The last six need an image.
FEATURES = (
    *("size", "length", "width", "elongation", "fill", "depth", "mean_depth", "rim", "lobes"),
    *("skew", "kurtosis", "brightness", "contrast", "peak", "peaks", "light", "light_offset"),
)
SIZE, ELONGATION, LOBES, BRIGHTNESS = map(FEATURES.index, ("size", "elongation", "lobes", "brightness"))
_SMOOTHING, _DEEPEST = 0.12, 0.6


@dataclass(frozen=True)
class Detections:
    """Sorted by frame.

    Attributes:
        position: Centroids, in pixels along x.
        features: Shape (detections, `FEATURES`).
    """

    frame: np.ndarray
    position: np.ndarray
    features: np.ndarray

    def __len__(self) -> int:
        return len(self.frame)

    def select(self, which: np.ndarray) -> "Detections":
        return Detections(self.frame[which], self.position[which], self.features[which])

    @classmethod
    def joined(cls, parts: Sequence["Detections"]) -> "Detections":
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in cls.__annotations__))


def _is_peak(values: np.ndarray, pixels: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Whether each of these pixels is the highest around it, once the image is smoothed."""
    smooth = np.pad(blur(torch.from_numpy(values), _SMOOTHING, spacing.tolist()).numpy(), 1, "edge")
    flat, peaks = np.ravel_multi_index(tuple(pixels.T + 1), smooth.shape), np.arange(len(pixels))
    around = np.argwhere(ndimage.generate_binary_structure(values.ndim, values.ndim)) - 1
    for step in around @ np.array(smooth.strides) // smooth.itemsize:
        is_higher = np.greater if step < 0 else np.greater_equal  # a plateau has one peak
        peaks = peaks[is_higher(smooth.take(flat[peaks]), smooth.take(flat[peaks] + step))]
    return np.bincount(peaks, minlength=len(pixels))


def _apart(labels: np.ndarray, flat: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """The foreground, with a seam of one pixel where objects touch, as given masks do."""
    inside, own = labels > 0, labels.take(flat)
    for axis, size in enumerate(labels.shape):
        following = labels.take(flat + np.prod(labels.shape[axis + 1 :], dtype=int), mode="clip")
        inside.put(flat[(following != own) & (following > 0) & (pixels[:, axis] < size - 1)], False)
    return inside


def measure(
    t: int, labels: np.ndarray, image: torch.Tensor | None, spacing: Sequence[float], diameter: float
) -> Detections:
    """The objects of frame t, which count from 1, given the normalised frame if there is one."""
    step, ndim, flat = np.divide(spacing, diameter), labels.ndim, np.flatnonzero(labels)
    owner, pixels = labels.take(flat) - 1, np.stack(np.unravel_index(flat, labels.shape), axis=1)
    count = np.bincount(owner)

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(owner, values, len(count))

    def highest(values: np.ndarray) -> np.ndarray:
        found = np.full(len(count), -np.inf, values.dtype)
        np.maximum.at(found, owner, values)
        return found

    centre = np.stack([total(along) / count for along in pixels.T])
    offset = (pixels.T - centre.take(owner, axis=1)) * step[:, None]
    moments = np.array([[total(one * other) / count for one in offset] for other in offset])
    variance, axes = np.linalg.eigh(moments.T + np.diag(step**2) / 12)  # a pixel is a box, not a point
    size, spread = count * step.prod(), np.sqrt(variance)
    along = (offset * (axes[:, :, -1] / spread[:, -1:]).T.take(owner, axis=1)).sum(0)
    depths = depth(_apart(labels, flat, pixels), step.tolist(), _DEEPEST)
    deep = depths.take(flat) * np.float32(_DEEPEST)
    columns = [
        *(size, spread[:, -1], spread[:, 0], spread[:, -1] / spread[:, 0], size / spread.prod(1)),
        *(highest(deep), total(deep) / count),
        total(deep < 1.2 * step[-1]) * step[:-1].prod() / size ** (1 - 1 / ndim),
        total(_is_peak(depths, pixels, step)),
        *(np.abs(total(along**2 * along)) / count, total((along**2) ** 2) / count),
    ]
    if image is not None:
        levels = compress(image).numpy()
        level = levels.take(flat)
        mean = total(level) / count
        contrast = np.sqrt((total(level**2) / count - mean**2).clip(min=1e-6))
        leaning = (
            total(level * along**2) / count - mean * total(along**2) / count
        )  # < 0 if bright in the middle
        peaks = total(_is_peak(levels, pixels, step))
        columns += [mean, contrast, highest(level), peaks, total(image.numpy().take(flat)) * step.prod()]
        columns.append(leaning / contrast)
    features = np.zeros((len(count), len(FEATURES)), np.float32)
    features[:, : len(columns)] = np.stack(columns, axis=1)
    return Detections(np.full(len(count), t), centre.T * spacing, features)

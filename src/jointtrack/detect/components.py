"""Objects as the connected parts of a thresholded map, and distances over a short reach."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import ndimage

from jointtrack.detect.images import resize
from jointtrack.detect.maps import level_of

_STEPS = 2**14  # of squared distance, from none to the whole reach


def components(
    foreground: np.ndarray, shape: tuple[int, ...], threshold: float, s_min: float, s_max: float
) -> np.ndarray:
    """A label image of `shape` from a frame of `Maps.foreground`. Objects have `s_min` to `s_max` pixels."""
    levels = resize(torch.from_numpy(foreground).float(), shape).numpy()
    labels = ndimage.label(levels > level_of(threshold))[0]
    size = np.bincount(labels[labels > 0], minlength=1)
    return renumbered(labels, (size >= s_min) & (size <= s_max))


def renumbered(labels: np.ndarray, is_kept: np.ndarray) -> np.ndarray:
    """The objects whose label is kept, counted from 1."""
    is_kept = np.append(False, is_kept[1:])
    return (np.cumsum(is_kept) * is_kept).astype(np.int32).take(labels)


def _lowest(values: np.ndarray, spacing: Sequence[float], reach: float, unit: int = 1) -> np.ndarray:
    """min over q of values[q] + unit · _STEPS · (|p − q| / reach)², one axis after another."""
    for axis, pixel in enumerate(spacing):
        source, values = values.swapaxes(0, axis), values.copy()
        target = values.swapaxes(0, axis)
        for shift in range(1, min(int(reach / pixel) + 1, len(source))):
            raised = source + unit * int(_STEPS * (shift * pixel / reach) ** 2)
            np.minimum(target[shift:], raised[:-shift], out=target[shift:])
            np.minimum(target[:-shift], raised[shift:], out=target[:-shift])
    return values


def depth(inside: np.ndarray, spacing: Sequence[float], reach: float) -> np.ndarray:
    """The distance to the nearest pixel outside, as a share of `reach`, and at most 1."""
    return np.sqrt(_lowest(inside * np.uint16(_STEPS), spacing, reach) / np.float32(_STEPS))


def dilated(labels: np.ndarray, spacing: Sequence[float], radius: float) -> np.ndarray:
    """Give each background pixel within `radius` of an object to the nearest one. No object loses a pixel."""
    if radius < min(spacing):
        return labels
    unit = int(labels.max()) + 1  # the label rides in the low digits of the distance
    beyond = (_STEPS + 1) * unit
    packed = labels.astype(np.int32 if beyond < 2**30 else np.int64)
    packed[labels == 0] = beyond
    nearest = _lowest(packed, spacing, radius, unit)
    grown, is_new = labels.copy(), (nearest < beyond) & (labels == 0)
    grown[is_new] = nearest[is_new] % unit
    return grown

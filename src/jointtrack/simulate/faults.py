"""Masks with the faults of a segmentation program, from exact ones."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from jointtrack.core.truth import Truth

# The chance per cell and frame, in a movie with the usual number of faults.
_CLIPPED, _MISSED, _SPLIT, _MERGED, _SPECK = 0.03, 0.003, 0.003, 0.006, 0.002


def segmented(truth: Truth, rng: np.random.Generator) -> tuple[np.ndarray, Truth]:
    """The masks, and the truth to judge them by: a cell that has lost a part still counts as found."""
    severity = rng.lognormal(-0.5, 1)
    masks, markers = zip(*(_frame(exact, severity, rng) for exact in truth.markers.values()), strict=True)
    return np.stack(masks), replace(truth, markers=dict(enumerate(markers)), gold=dict(enumerate(markers)))


def _frame(exact: np.ndarray, severity: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    masks, markers, boxes = exact.astype(np.uint32), exact.copy(), ndimage.find_objects(exact)
    chances = severity * np.array([_CLIPPED, _MISSED, _SPLIT, _MERGED, _SPECK])
    for index, fault in enumerate(np.searchsorted(chances.cumsum(), rng.random(len(boxes)))):
        if boxes[index] is None or fault == len(chances):
            continue
        label, spare = index + 1, len(boxes) + index + 1
        box = tuple(slice(max(side.start - 2, 0), side.stop + 2) for side in boxes[index])
        cell, here = exact[box] == label, masks[box]
        along = np.tensordot(rng.normal(size=cell.ndim), np.indices(cell.shape), 1)
        part = cell & (along > np.quantile(along[cell], rng.uniform(0.2, 0.85)))
        if fault == 0:
            here[part] = markers[box][part] = 0
        elif fault == 1:
            here[cell] = 0
        elif fault == 2:
            here[part] = spare
        elif fault == 3:
            here[cell] = (
                exact[box][ndimage.binary_dilation(cell, iterations=2) & ~cell].max(initial=0) or label
            )
        else:
            corner = rng.integers(masks.shape)
            elsewhere = masks[*map(slice, corner, corner + rng.integers(2, 8, masks.ndim))]
            elsewhere[elsewhere == 0] = spare
    return masks, markers

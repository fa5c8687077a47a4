import numpy as np
import pytest
from scipy import ndimage

from jointtrack.detect.maps import Maps


@pytest.fixture
def ideal_maps():
    """What a perfect network gives for label images of shape (time, [z], y, x)."""

    def build(labels, spacing=(1.0, 1.0), truncation=8.0):
        depth = np.zeros(labels.shape)
        for t, frame in enumerate(labels):
            for label in np.unique(frame[frame > 0]):
                depth[t] += ndimage.distance_transform_edt(frame == label, spacing)
        levels = 255 * (labels > 0), np.rint(255 * (depth / truncation).clip(max=1)), 128 + 40 * (labels > 0)
        return Maps(*(image.astype(np.uint8) for image in levels), spacing, truncation)

    return build


@pytest.fixture
def discs():
    """One frame with a disc at each (y, x). Where they overlap, the nearer centre wins."""

    def build(*centres, radius=10, shape=(40, 70)):
        y, x = np.indices(shape)
        away = np.stack([np.hypot(y - cy, x - cx) for cy, cx in centres])
        return ((away.argmin(axis=0) + 1) * (away.min(axis=0) < radius))[None]

    return build


@pytest.fixture
def mask_of():
    """The pixels of a candidate, shape (z, y, x)."""

    def mask_of(candidates, cell):
        held = candidates.members.toarray()[cell].astype(np.int32)
        return candidates.pieces.runs.paint(held, candidates.launcher)[candidates.frame[cell]] > 0

    return mask_of

import itertools

import numpy as np
import pytest
from scipy import ndimage

from jointtrack.detect.candidates import Candidates, Origin, as_volumes, incidence
from jointtrack.detect.maps import Maps

GRIDS = {
    "2d": ((30, 36), (1.0, 1.0)),
    "2d-wide": ((30, 36), (0.7, 1.6)),
    "3d": ((7, 20, 24), (2.5, 1.0, 1.0)),
}
TRUNCATION = 5.3
UNIONS = [[1], [2], [3], [1, 2], [1, 2, 3], [4], [5, 6]]


@pytest.fixture(params=GRIDS)
def candidates(request, cpu):
    """Two frames of three ragged pieces each, some at the edge, under random maps."""
    (shape, spacing), rng = GRIDS[request.param], np.random.default_rng(1)
    fields = ndimage.gaussian_filter(rng.normal(size=(2, 4, *shape)), (0, 0, *4 / np.array(spacing)))
    piece = (fields - fields.mean(axis=tuple(range(2, fields.ndim)), keepdims=True)).argmax(axis=1)
    piece[1] += 3 * (piece[1] > 0)
    maps = Maps(*rng.integers(256, size=(3, 2, *shape), dtype=np.uint8), spacing, TRUNCATION)
    candidates = Candidates(maps, piece.astype(np.int32), 10, cpu)
    rows = np.repeat(np.arange(len(UNIONS)), list(map(len, UNIONS)))
    candidates.add(incidence(rows, np.concatenate(UNIONS), (len(UNIONS), 7)), Origin.ALTERNATIVE)
    return candidates


def levels(candidates, cell, name):
    return as_volumes(getattr(candidates.maps, name))[candidates.frame[cell]].astype(float)


def test_discrepancy_is_the_squared_error_against_the_exact_boundary_distance(candidates, mask_of):
    for cell in range(len(UNIONS)):
        mask = mask_of(candidates, cell)
        actual = 255 * (ndimage.distance_transform_edt(mask, candidates.spacing) / TRUNCATION).clip(max=1)
        expected = ((levels(candidates, cell, "distance") - actual)[mask] ** 2).sum()

        assert candidates.sums["discrepancy"][cell] == pytest.approx(expected, rel=1e-6)


def test_sums_of_the_maps_match_numpy(candidates, mask_of):
    for cell, sums in enumerate(candidates.sums):
        mask = mask_of(candidates, cell)
        inside = {
            name: levels(candidates, cell, name)[mask] for name in ("foreground", "distance", "brightness")
        }

        assert sums["foreground"] == inside["foreground"].sum()
        assert sums["brightness"] == inside["brightness"].sum()
        assert sums["brightness_squared"] == (inside["brightness"] ** 2).sum()
        assert sums["peak"] == inside["distance"].max()
        assert sums["core"] == candidates.labels[candidates.frame[cell]][mask][inside["distance"].argmax()]


def test_centroid_and_covariance_are_in_the_movies_pixels(candidates, mask_of):
    for cell in range(len(UNIONS)):
        points, last = (
            np.argwhere(mask_of(candidates, cell)) * candidates.spacing,
            slice(-candidates.ndim, None),
        )
        covariance = np.cov(points.T, bias=True) + np.diag(candidates.spacing**2 / 12)

        assert candidates.count[cell] == len(points)
        assert candidates.position[cell] == pytest.approx(points.mean(axis=0))
        assert candidates.covariance[cell] == pytest.approx(covariance[last, last])


def test_rim_contact_and_seam_count_the_pixels_next_to_each(candidates, mask_of):
    for cell, sums in enumerate(candidates.sums):
        mask, pieces = mask_of(candidates, cell), candidates.labels[candidates.frame[cell]]
        distance, beside = levels(candidates, cell, "distance"), ndimage.binary_dilation
        contact = mask & beside(~mask & (pieces > 0))
        seam = np.any([(pieces == own) & beside(mask & (pieces != own)) for own in UNIONS[cell]], axis=0)

        assert sums["rim"] == (mask & beside(~mask)).sum()
        assert (sums["contact"], sums["contact_distance"]) == (contact.sum(), distance[contact].sum())
        assert (sums["seam"], sums["seam_distance"]) == (seam.sum(), distance[seam].sum())
    assert candidates.sums["seam"].any() and candidates.sums["contact"].any()


def test_overlap_counts_shared_pixels_within_and_across_frames(candidates, mask_of):
    pairs = list(itertools.product(range(len(UNIONS)), repeat=2))

    counts = candidates.overlap(*np.transpose(pairs))

    assert counts.tolist() == [(mask_of(candidates, a) & mask_of(candidates, b)).sum() for a, b in pairs]

import itertools

import numpy as np
import pytest
from scipy import ndimage

from jointtrack.detect.candidates import Candidates, Origin, incidence
from jointtrack.detect.maps import Maps
from jointtrack.detect.pieces import Pieces
from jointtrack.detect.runs import Runs, as_volumes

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
    candidates = Candidates(maps, Pieces(Runs.of(piece.astype(np.int32), cpu), cpu), 10)
    rows = np.repeat(np.arange(len(UNIONS)), list(map(len, UNIONS)))
    candidates.add(incidence(rows, np.concatenate(UNIONS), (len(UNIONS), 7)), Origin.ALTERNATIVE)
    return candidates


def levels(candidates, cell, name):
    return as_volumes(getattr(candidates.maps, name))[candidates.frame[cell]].astype(float)


def pieces_around(candidates, cell):
    return candidates.pieces.runs.paint(np.arange(7, dtype=np.int32), candidates.launcher)[
        candidates.frame[cell]
    ]


def test_discrepancy_is_the_squared_error_against_the_shortest_way_out(candidates, mask_of):
    for cell in range(len(UNIONS)):
        mask = mask_of(candidates, cell)
        steps = np.argwhere(np.ones((3, 3, 3))) - 1
        lengths = np.linalg.norm(steps * candidates.spacing, axis=1).reshape(3, 3, 3)
        way_out = np.where(mask, np.inf, 0)
        for _ in range(10):
            way_out = ndimage.grey_erosion(way_out, structure=-lengths, mode="constant", cval=np.inf)
        actual = 255 * (way_out / TRUNCATION).clip(max=1)
        expected = ((levels(candidates, cell, "distance") - actual)[mask] ** 2).sum()

        assert candidates.sums["discrepancy"][cell] == pytest.approx(expected, rel=1e-5)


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
        assert (
            candidates.core[cell] in pieces_around(candidates, cell)[mask][inside["distance"] == sums["peak"]]
        )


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


def test_contact_and_seam_count_the_faces_shared_with_other_pieces(candidates):
    for cell, sums in enumerate(candidates.sums):
        pieces, distance = pieces_around(candidates, cell), levels(candidates, cell, "distance")
        faces = {"contact": [], "seam": []}
        for axis in range(3):
            piece, level = np.moveaxis(pieces, axis, 0), np.moveaxis(distance, axis, 0)
            touch = (piece[1:] != piece[:-1]) & (piece[1:] * piece[:-1] > 0)
            sides = np.isin([piece[1:], piece[:-1]], UNIONS[cell]).sum(axis=0)
            for name, own_sides in [("contact", 1), ("seam", 2)]:
                faces[name] += list((level[1:] + level[:-1])[touch & (sides == own_sides)] / 2)

        for name, found in faces.items():
            assert (sums[name], sums[f"{name}_distance"]) == (len(found), sum(found))
    assert candidates.sums["seam"].any() and candidates.sums["contact"].any()


@pytest.mark.parametrize("shift", [(0, 0, 0), (1, 3, -4), (0, -5, 2)])
def test_overlap_counts_shared_pixels_within_and_across_frames(shift, candidates, mask_of):
    pairs = list(itertools.product(range(len(UNIONS)), repeat=2))
    offset = np.array([(0, 0, 0), shift]) * [candidates.ndim - 2, 1, 1]
    pixels = [
        set(map(tuple, np.argwhere(mask_of(candidates, cell)) + offset[candidates.frame[cell]]))
        for cell in range(len(UNIONS))
    ]

    counts = candidates.overlap(*np.transpose(pairs), offset * candidates.spacing)

    assert counts.tolist() == [len(pixels[a] & pixels[b]) for a, b in pairs]

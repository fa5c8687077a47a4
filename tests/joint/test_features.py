import numpy as np
import pytest

from jointtrack.core.movie import Movie
from jointtrack.detect.given import given_candidates
from jointtrack.joint import context  # noqa: F401  (it adds its features)
from jointtrack.joint.features import Appearance, Variables, features


@pytest.fixture
def measure(cpu):
    """A feature of one variable, whose ends are the objects of the masks in order."""

    def measure(name, masks, ends=(0,), pixel_size=None):
        candidates, _ = given_candidates(Movie(masks.astype(np.uint16), pixel_size), None, cpu)
        return features[name](Variables(Appearance(candidates), np.array([ends]))).item()

    return measure


@pytest.fixture
def division():
    """A mother of 80 pixels covers all 16 of one daughter, and 8 of the other's 32."""
    masks = np.zeros((2, 12, 20))
    masks[0, 2:10, 2:12], masks[1, 2:6, 2:6], masks[1, 2:6, 10:18] = 1, 1, 2
    return masks


def test_a_slanted_ellipse_has_ellipticity_one_and_its_own_elongation(measure):
    y, x = np.indices((80, 80)) - 40
    ellipse = (np.hypot((0.6 * y + 0.8 * x) / 30, (0.8 * y - 0.6 * x) / 10) < 1)[None]

    assert measure("ellipticity", ellipse) == pytest.approx(1, abs=0.01)
    assert measure("elongation", ellipse) == pytest.approx(np.log(3), abs=0.02)


@pytest.mark.parametrize(("sides", "expected"), [((6, 14), 3 / np.pi), ((3, 6, 14), 0.6**1.5 * 6 / np.pi)])
def test_a_box_is_less_elliptic(measure, sides, expected):
    assert measure("ellipticity", np.pad(np.ones(sides), 1)[None]) == pytest.approx(expected)


def test_a_ball_in_thick_slices_is_round(measure):
    z, y, x = np.indices((15, 41, 41))
    ball = ((3 * (z - 7)) ** 2 + (y - 20) ** 2 + (x - 20) ** 2 < 19**2)[None]

    assert measure("elongation", ball, pixel_size=(1.5, 0.5, 0.5)) == pytest.approx(0, abs=0.03)


@pytest.mark.parametrize(
    ("name", "ends", "expected"),
    [
        ("division_motion", (0, 1, 2), (16 / 16 + 8 / 32) / 2),
        ("size_asymmetry", (0, 1, 2), np.log(2)),
        ("jaccard", (0, 2), 8 / (80 + 32 - 8)),
        ("growth", (0, 1), np.log(16 / 80)),
    ],
)
def test_feature_has_the_value_worked_by_hand(measure, division, name, ends, expected):
    assert measure(name, division, ends) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["size", "step", "separation", "midpoint_offset", "shape_change"])
def test_feature_does_not_depend_on_the_size_of_a_pixel(measure, division, name):
    finer = division.repeat(3, axis=1).repeat(3, axis=2)

    assert measure(name, finer, (0, 1, 2)) == pytest.approx(measure(name, division, (0, 1, 2)), rel=1e-5)


def test_brightness_is_not_measured_without_an_image(measure, division):
    assert np.isnan(measure("division_brightness", division, (0, 1, 2)))


def test_a_cell_that_is_seen_as_two_for_a_frame_shows_it_in_its_context(measure):
    masks = np.zeros((8, 6, 12))
    masks[:, 1:5, 1:9], masks[2, 1:5, 5:9] = 1, 2

    assert measure("least_size_after", masks) == pytest.approx(np.log(0.5))
    assert measure("size_after", masks) == pytest.approx(np.log(0.5) / 6)
    assert measure("size_before", masks) == 0

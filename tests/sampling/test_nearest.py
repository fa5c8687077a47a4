import numpy as np
import pytest

from jointtrack.joint.problem import NONE
from jointtrack.sampling.nearest import FrameSearch


@pytest.mark.parametrize("within", [1.5, np.inf])
@pytest.mark.parametrize("points", [0, 3, 400])
def test_the_nearest_points_are_those_of_a_full_comparison(points, within, cpu):
    rng = np.random.default_rng(0)
    frame, where = rng.integers(3, size=points), rng.random((points, 4)) * [2, 15, 9, 1]
    asked, places = rng.integers(-1, 5, size=200), rng.random((200, 4)) * [2, 25, 12, 1]

    found = FrameSearch(frame, where, cpu, np.arange(points)).nearest(asked, places, 4, within)

    for t, place, row in zip(asked, places, found, strict=True):
        distance = np.linalg.norm(where - place, axis=1)
        expected = [i for i in np.argsort(distance) if frame[i] == t and distance[i] < within]
        assert row.tolist() == [*expected, *[NONE] * 4][:4]

import numpy as np
import pytest

from jointtrack.api.conservation import train_on_marks
from jointtrack.conservation.highs import Highs
from jointtrack.simulate.cells import simulate


@pytest.fixture(scope="package")
def highs():
    with Highs() as solver:
        yield solver


@pytest.fixture(scope="package")
def paint():
    """Strokes on a frame: every eighth row, with the right value."""

    def strokes(labels):
        painted = np.zeros(labels.shape, np.uint8)
        painted[..., ::8, :] = 1 + (labels[..., ::8, :] > 0)
        return painted

    return strokes


@pytest.fixture(scope="package")
def stroked(paint):
    """A model from strokes on two frames of a movie that no test tracks. Rules stand in for its forests."""
    movie, truth = simulate("merger_beside_division", seed=99)
    return train_on_marks(movie, {t: paint(truth.markers[t]) for t in (0, 6)})

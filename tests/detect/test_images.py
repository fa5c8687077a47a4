import numpy as np
import pytest

from jointtrack.detect.images import Brightness


def movie(cells):
    """Squares that are 200 brighter than a background with noise of 3."""
    frames = np.random.default_rng(0).normal(100, 3, (6, 1024, 1024))
    for k in range(cells):
        frames[:, 30 * k : 30 * k + 15, 500:515] += 200
    return frames


@pytest.mark.parametrize("cells", [1, 30])
def test_brightness_does_not_depend_on_how_many_cells_there_are(cells):
    assert Brightness(movie(cells)).spread == pytest.approx(200, rel=0.05)


def test_a_flash_and_hot_pixels_do_not_darken_the_movie():
    frames = movie(30)
    frames[2] *= 20
    frames[:, ::97, ::89] = 60000
    assert Brightness(frames).spread == pytest.approx(200, rel=0.05)

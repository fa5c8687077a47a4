import numpy as np
import pytest

from jointtrack.detect.bleaching import bleaching_gains

FRAMES = 30
FADING = np.geomspace(1, 0.2, FRAMES)


def movie(light, cells):
    frames = np.random.default_rng(0).normal(100, 3, (FRAMES, 32, 160))
    for frame, level, count in zip(frames, *np.broadcast_arrays(light, cells), strict=True):
        for cell in range(count):
            frame[8:20, 16 * cell : 16 * cell + 12] += 200 * level
    return frames


@pytest.mark.parametrize("window", [slice(None), slice(15, None)])
def test_fading_is_undone_from_any_window_while_the_cells_multiply(window):
    frames = movie(FADING, 1 + np.arange(FRAMES) // 4)

    restored = (bleaching_gains(frames[window], frames[::3]) * FADING[window])[2:]

    assert restored == pytest.approx(0.92, abs=0.1)


@pytest.mark.parametrize(
    ("light", "cells"),
    [(1, 8 - np.arange(FRAMES) // 4), (1, 3 * (np.arange(FRAMES) < 15)), (FADING**0.3, 3), (FADING, 0)],
    ids=["cells die", "the field empties", "slight fading", "noise"],
)
def test_other_movies_stay_as_they_are(light, cells):
    frames = movie(light, np.broadcast_to(cells, FRAMES))

    assert (bleaching_gains(frames, frames) == 1).all()

import numpy as np
import pytest
from scipy import ndimage

from jointtrack.simulate import scenes


def bright_parts(movie):
    """How many objects a plain threshold finds in each frame."""
    smooth = ndimage.gaussian_filter(movie.frames.astype(float), (0, 0.7, 0.7))
    return [ndimage.label(frame > np.median(frame) + 55)[1] for frame in smooth]


@pytest.mark.parametrize(
    ("scene", "frames", "cells", "seen"),
    [
        (scenes.merged_pair, scenes.MERGED_FRAMES, 4, 3),
        (scenes.split_cell, scenes.SPLIT_FRAMES, 3, 4),
        (scenes.faint_cell, [scenes.FAINT_FRAME], 3, 2),
    ],
)
def test_threshold_miscounts_only_the_scripted_frames(scene, frames, cells, seen):
    movie, truth = scene()

    assert bright_parts(movie) == [seen if frame in frames else cells for frame in range(14)]
    assert truth.lineage.ctc_rows().tolist() == [[label + 1, 0, 13, 0] for label in range(cells)]


def test_faint_cell_shows_at_full_contrast():
    assert bright_parts(scenes.faint_cell(contrast=1)[0]) == [3] * 14


def test_dividing_cell_has_two_daughters():
    rows = scenes.dividing_cell()[1].lineage.ctc_rows()

    assert rows.tolist() == [[1, 0, 6, 0], [2, 0, 13, 0], [3, 0, 13, 0], [4, 7, 13, 1], [5, 7, 13, 1]]

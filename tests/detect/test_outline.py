import numpy as np
import pytest
from scipy import ndimage

from jointtrack.detect.maps import level_of
from jointtrack.detect.outline import draw_cells, fill_holes
from jointtrack.detect.partition import partition
from jointtrack.detect.runs import Runs

SAME = np.arange(100, dtype=np.int32)


@pytest.fixture
def filled(cpu):
    return lambda labels: fill_holes(Runs.of(labels[None], cpu)).paint(SAME, cpu).reshape(labels.shape)


@pytest.fixture
def draw(cpu):
    """Masks of all the candidates, of which each has the given others in its track."""

    def draw(maps, around=None, shape=None, leeway=1.0, diameter=20):
        candidates = partition(maps, 0.5, diameter, cpu)
        cells, shape = np.arange(len(candidates)), shape or maps.foreground.shape[1:]
        around = np.zeros((len(cells), 0), int) if around is None else np.array(around)
        return draw_cells(candidates, cells, around, shape, 0.5, leeway).paint(SAME, cpu)[:, 0]

    return draw


@pytest.mark.parametrize("shape", [(40, 50), (9, 20, 20)])
def test_holes_are_filled_as_scipy_fills_each_cell(shape, filled):
    labels = (np.random.default_rng(0).random(shape) < 0.75) * (1 + np.arange(shape[-1]) // 10)
    expected = labels.copy()
    for label in np.unique(labels[labels > 0]):
        expected[ndimage.binary_fill_holes(labels == label) & (labels == 0)] = label

    assert (expected != labels).any()
    assert np.array_equal(filled(labels), expected)


def test_a_ring_around_another_cell_takes_neither_it_nor_the_space_between(filled):
    labels = np.pad(np.pad([[2]], 1), 1, constant_values=1)

    assert np.array_equal(filled(labels), labels)


def test_masks_are_drawn_at_the_movies_resolution(discs, ideal_maps, draw):
    masks = draw(ideal_maps(discs((20, 30)), spacing=(2.0, 2.0), truncation=16), shape=(80, 140), diameter=40)

    assert ndimage.center_of_mass(masks[0]) == pytest.approx((40.5, 60.5), abs=0.1)
    assert masks.sum() == pytest.approx(np.pi * 20**2, rel=0.06)


@pytest.mark.parametrize(
    ("sureness", "leeway", "grows"), [(0.999, 1, False), (0.55, 1, True), (0.55, 0, False)]
)
def test_only_a_doubtful_cell_takes_its_doubtful_rim(discs, ideal_maps, draw, sureness, leeway, grows):
    core, whole = discs((20, 30)) > 0, discs((20, 30), radius=13) > 0
    maps = ideal_maps(core)
    maps.foreground[whole], maps.foreground[core] = level_of(0.35), level_of(sureness)

    assert np.array_equal(draw(maps, leeway=leeway) > 0, whole if grows else core)


def test_a_cell_that_is_smaller_than_its_track_takes_its_doubtful_part(discs, ideal_maps, draw):
    whole = discs((20, 30)).repeat(3, axis=0) > 0
    maps = ideal_maps(whole)
    maps.foreground[1, :, 35:][whole[1, :, 35:]] = level_of(0.42)

    assert not draw(maps)[1, :, 35:].any()
    assert np.array_equal(draw(maps, around=[[-1, 1], [0, 2], [1, -1]]) > 0, whole)

import numpy as np
import pytest
import torch
from scipy import ndimage

from jointtrack.core.backend import Backend
from jointtrack.detect.outline import draw_masks, fill_holes
from jointtrack.detect.partition import partition

CPU = Backend.of(torch.device("cpu"))


@pytest.mark.parametrize("shape", [(40, 50), (9, 20, 20)])
def test_holes_are_filled_as_scipy_fills_each_cell(shape):
    labels = (np.random.default_rng(0).random(shape) < 0.75) * (1 + np.arange(shape[-1]) // 10)
    expected = labels.copy()
    for label in np.unique(labels[labels > 0]):
        expected[ndimage.binary_fill_holes(labels == label) & (labels == 0)] = label

    assert (expected != labels).any()
    assert np.array_equal(fill_holes(labels, CPU), expected)


def test_a_ring_around_another_cell_takes_neither_it_nor_the_space_between():
    labels = np.pad(np.pad([[2]], 1), 1, constant_values=1)

    assert np.array_equal(fill_holes(labels.copy(), CPU), labels)


def test_masks_are_drawn_at_the_movies_resolution(discs, ideal_maps, cpu):
    candidates = partition(ideal_maps(discs((20, 30)), spacing=(2.0, 2.0), truncation=16), 0.5, 40, cpu)

    masks = draw_masks(candidates, np.array([0]), (80, 140), outline=0.5)

    assert ndimage.center_of_mass(masks[0]) == pytest.approx((40.5, 60.5), abs=0.1)
    assert masks.sum() == pytest.approx(np.pi * 20**2, rel=0.06)

import numpy as np

from jointtrack.detect.candidates import Origin
from jointtrack.detect.partition import partition


def first_choice(candidates):
    return np.flatnonzero(candidates.origin == Origin.FIRST_CHOICE)


def test_one_disc_is_one_cell(discs, ideal_maps, mask_of, cpu):
    labels = discs((20, 30))

    candidates = partition(ideal_maps(labels), 0.5, 20, cpu)

    (cell,) = first_choice(candidates)
    assert np.array_equal(mask_of(candidates, cell), labels > 0)


def test_two_touching_discs_are_two_cells(discs, ideal_maps, mask_of, cpu):
    labels = discs((20, 25), (21, 41))

    candidates = partition(ideal_maps(labels), 0.5, 20, cpu)

    left, right = sorted(first_choice(candidates), key=lambda cell: candidates.position[cell, -1])
    assert (mask_of(candidates, left) + 2 * mask_of(candidates, right) != labels).sum() < 8


def test_one_cell_with_a_waist_stays_whole_and_its_halves_are_on_offer(discs, ideal_maps, cpu):
    labels = discs((20, 25), (20, 41)) > 0

    candidates = partition(ideal_maps(labels, truncation=10), 0.5, 20, cpu)

    (cell,) = first_choice(candidates)
    assert candidates.count[cell] == labels.sum()
    assert (np.abs(candidates.count / labels.sum() - 0.5) < 0.05).sum() == 2


def test_a_speck_is_background(discs, ideal_maps, cpu):
    assert len(partition(ideal_maps(discs((20, 30), radius=1.5)), 0.5, 20, cpu)) == 0


def test_balls_that_touch_along_z_are_two_cells_in_each_frame(ideal_maps, cpu):
    z, y, x = np.indices((16, 24, 24))
    away = np.stack([np.sqrt((2 * (z - centre)) ** 2 + (y - 12) ** 2 + (x - 12) ** 2) for centre in (4, 11)])
    labels = np.stack([(away.argmin(axis=0) + 1) * (away.min(axis=0) < 8)] * 2)

    candidates = partition(ideal_maps(labels, (2.0, 1.0, 1.0)), 0.5, 16, cpu)

    cells = first_choice(candidates)
    found = sorted(zip(candidates.frame[cells], np.rint(candidates.position[cells, 0]), strict=True))
    assert found == [(0, 8), (0, 22), (1, 8), (1, 22)]

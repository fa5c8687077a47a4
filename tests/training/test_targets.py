from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage

from jointtrack.config import compose
from jointtrack.core.backend import Backend
from jointtrack.core.movie import Movie
from jointtrack.core.truth import UNLABELLED, Truth
from jointtrack.simulate.cells import simulate
from jointtrack.training.augment import Augmentation
from jointtrack.training.detector import Crops, detector_losses
from jointtrack.training.sequences import Annotated, cell_diameter, hold_back, outline_offset
from jointtrack.training.targets import DISTANCE, FOREGROUND, IMAGE, KNOWN, boundary_distance, known_pixels

CPU = Backend.of(torch.device("cpu"))


def disc(y, x, radius, shape=(80, 80)):
    return np.hypot(*(np.indices(shape) - np.reshape([y, x], (2, 1, 1)))) <= radius


def test_boundary_distance_stops_at_a_touching_cell():
    labels = np.where(disc(40, 30, 12), 1, 2 * disc(40, 50, 12))
    expected = sum(ndimage.distance_transform_edt(labels == k) for k in (1, 2))
    assert np.abs(boundary_distance(labels, (1.0, 1.0), CPU) - expected).max() < 0.6


def test_a_marked_cell_without_an_outline_is_not_background():
    labels, markers = disc(20, 20, 8).astype(int), disc(20, 20, 2) + 2 * disc(55, 55, 2)
    known = known_pixels(labels, markers, np.ones((80, 80), bool), (1.0, 1.0), 16, CPU)
    assert not known[disc(55, 55, 12)].any()
    assert known[disc(20, 20, 12)].all() and known[5, 70]


def test_in_the_margin_only_outlined_cells_are_known():
    labels, inside = disc(40, 8, 6).astype(int), np.pad(np.ones((50, 50), bool), 15)
    known = known_pixels(labels, labels, inside, (1.0, 1.0), 12, CPU)
    assert known[labels > 0].all() and known[inside].all() and not known[:15].any()


def test_unknown_pixels_give_no_gradient():
    output, batch = torch.randn(1, 2, 8, 8, requires_grad=True), torch.rand(1, 4, 8, 8)
    batch[:, KNOWN] = torch.arange(8) < 4
    detector_losses(output, batch)["loss"].backward()
    assert output.grad[..., :4].all() and not output.grad[..., 4:].any()


@pytest.mark.parametrize("depth", [(), (6,)])
def test_augmentation_moves_image_and_targets_together(depth):
    torch.manual_seed(0)
    cell = torch.from_numpy(disc(25, 50, 12)).float().expand(48, 4, *depth, 80, 80)
    settings = compose("train")["detector"]["augmentation"]
    geometric = Augmentation(**{k: v * (k in ("turning", "elastic")) for k, v in settings.items()})
    batch = geometric(cell, (*depth, 64, 64), progress=0)
    assert ((batch[:, IMAGE] > 0.5) != (batch[:, FOREGROUND] > 0.5)).float().mean() < 1e-3
    assert batch[:, DISTANCE].max() == pytest.approx(64 / 80, abs=1e-3)
    places = {
        tuple((image.nonzero().float().mean(0)[-2:] > 32).tolist()) for image in batch[:, FOREGROUND] > 0.5
    }
    assert len(places) == 4


def test_cell_size_is_read_from_the_truth():
    movie, truth = simulate("cells", seed=0)
    areas = np.concatenate([np.bincount(mask.ravel())[1:] for mask in truth.gold.values()])
    diameter = 2 * np.sqrt(np.median(areas[areas > 0]) / np.pi)
    assert cell_diameter([Annotated("", movie, truth, [])]) == pytest.approx(diameter, rel=0.03)


@pytest.mark.parametrize("length", [2, 10, 20, 65, 300])
def test_held_back_blocks_are_apart_and_leave_most_frames(length):
    frames = [t for block in hold_back(length, 0.18, 3) for t in block]
    assert len(set(frames)) == len(frames) <= 0.25 * length
    assert all(0 < t < length for t in frames) and bool(frames) == (length >= 20)


def test_held_back_blocks_avoid_scarce_outlines():
    outlined = {16, 34, 51}
    blocks = hold_back(60, 0.18, 3, outlined)
    assert len(blocks) == 3 and not any(outlined.intersection(block) for block in blocks)


@pytest.mark.parametrize("shift", [(0, 0), (1, -2)])
def test_an_offset_between_image_and_outlines_is_found(shift):
    movie, truth = simulate("cells", seed=0, frames=3)
    moved = replace(truth, gold={t: np.roll(mask, shift, (0, 1)) for t, mask in truth.gold.items()})
    assert outline_offset([Annotated("", movie, moved, [])]) == shift


def test_one_outlined_slice_gives_the_size_and_depth_of_its_section():
    labels = np.full((5, 80, 80), UNLABELLED)
    labels[2] = disc(40, 40, 12)
    sequence = Annotated("", Movie(np.zeros((1, 5, 80, 80))), Truth(None, {}, {0: labels}, {}), [])
    assert cell_diameter([sequence]) == pytest.approx(24, abs=0.5)
    assert boundary_distance(labels, (1.0, 1.0, 1.0), CPU).max() == pytest.approx(12, abs=0.6)


@pytest.mark.parametrize(("covered", "emptied"), [(0.2, False), (0.9, True)])
def test_only_a_confluent_movie_gets_crops_with_an_empty_part(covered, emptied):
    example = torch.ones(4, 64, 64, dtype=torch.half)
    example[FOREGROUND] = torch.rand(64, 64, generator=torch.Generator().manual_seed(0)) < covered

    crops = next(iter(Crops([example], 32, 60, zoom=0, seed=0)))

    is_flat = crops[:, IMAGE] < 0.5
    assert bool(is_flat.any()) == emptied
    assert not crops[:, FOREGROUND][is_flat].any() and crops[:, KNOWN][is_flat].all()

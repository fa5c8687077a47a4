"""Whole movies, from pixels with a model from a few strokes or from other seeds of the scenes."""

import numpy as np
import pytest
from scipy import ndimage

import jointtrack
from jointtrack.api.conservation import train_on_marks
from jointtrack.conservation.mergers import cut
from jointtrack.io.ctc import write_sequence
from jointtrack.simulate import scenes
from jointtrack.simulate.cells import simulate

NAMED = ["merged_pair", "merger_beside_division", "three_in_a_blob", "false_detection", "leaving_cell"]


def track(name, model, seed=0, **options):
    movie, truth = simulate(name, seed)
    return jointtrack.track(movie, model, truth=truth, tracker="conservation", **options)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("scenes")
    for seed, name in enumerate(NAMED * 2, start=100):
        write_sequence(root, str(seed), *simulate(name, seed))
    options = {"learner.steps": 0, "data.held_back": 0, "data.border": 0, "detector.options.trees": 6}
    return jointtrack.train(root, experiment="conservation", steps=1, **options)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", NAMED)
def test_the_scene_comes_out_right(name, seed, trained):
    assert track(name, trained, seed).scores["AOGM"] == 0


@pytest.mark.parametrize("name", NAMED)
def test_strokes_and_rules_find_the_right_tracks(name, stroked):
    scores = track(name, stroked).scores

    # Daughters that still touch may part a frame late.
    assert scores["AOGM"] == 0 or (scores["BC(1)"] == 1 and scores["AOGM_NS"] == 1)


@pytest.mark.parametrize(("name", "merged"), [(NAMED[0], 4), (NAMED[1], 4), (NAMED[2], 8)])
def test_mergers_stay_merged_with_one_cell_to_a_detection(name, merged, stroked):
    scores = track(name, stroked, **{"tracker.max_count": 1}).scores

    assert scores["AOGM_NS"] + scores["AOGM_FN"] >= merged


def test_only_the_other_frames_give_the_false_detection_away(stroked):
    masks = jointtrack.segment(simulate("false_detection")[0], stroked, tracker="conservation")

    assert masks.max(axis=(1, 2)).tolist() == [2 + (t == scenes.FALSE_FRAME) for t in range(14)]


def test_divisions_can_be_forbidden(stroked):
    assert not track("dividing_cell", stroked, divisions=False).lineage.is_division().any()


def test_limits_leave_out_detections_and_steps(stroked):
    def table(**limits):
        return track("leaving_cell", stroked, **{f"tracker.{k}": v for k, v in limits.items()}).table

    assert table()["x"].max() > 88 > 86 > table(d_crop=10)["x"].max()
    assert table(s_min=5000).empty and table(s_max=50, s_min=40).empty
    slow = table(d_max=4, w_det=10)
    assert slow["track_id"].nunique() > 8 and slow.groupby("track_id")["x"].diff().max() < 4


def test_dilation_grows_every_cell_and_overwrites_none(stroked):
    thin, fat = (track("three_in_a_blob", stroked, **{"tracker.r_dilate": r}).masks for r in (0, 3))

    assert np.array_equal(fat[thin > 0], thin[thin > 0])
    assert np.array_equal(fat > 0, [ndimage.distance_transform_edt(frame == 0) <= 3 for frame in thin])


def test_long_cells_side_by_side_are_cut_lengthwise():
    y, x = np.mgrid[-8:9, -16:17]
    upper, lower = (((y - at) / 4) ** 2 + (x / 15) ** 2 < 1 for at in (-3.5, 3.5))
    points = np.stack([y, x], axis=-1)[upper | lower].astype(float)

    part = cut(np.zeros(len(points), int), points, 2, (1.0, 1.0))

    assert len({*part[points[:, 0] < -1]}) == len({*part[points[:, 0] > 1]}) == 1 and {*part} == {0, 1}


def test_no_part_of_a_tiny_merger_is_empty():
    points = np.array([[0.0, -1], [0, 0], [0, 1]])

    assert sorted(cut(np.zeros(3, int), points, 3, (1.0, 1.0))) == [0, 1, 2]


def test_volumes_with_thick_slices(paint):
    small = {"shape": (16, 64, 64), "frames": 4, "cells": 5, "division_rate": 0}
    (seen, outlined), (movie, truth) = (simulate("cells3d", seed, **small) for seed in (1, 2))
    model = train_on_marks(seen, {0: paint(outlined.markers[0])}, **{"data.cell_diameter": 16})

    result = jointtrack.track(movie, model, truth=truth, tracker="conservation")

    assert result.scores["TRA"] > 0.9 and result.scores["SEG"] > 0.6 and "z" in result.table

"""The bundled model on movies that it is told nothing about."""

from dataclasses import replace

import numpy as np
import pytest

import jointtrack
from jointtrack.core.movie import Movie
from jointtrack.pipeline.model import BUNDLED, BUNDLED_LINKING
from jointtrack.simulate.cells import simulate


def nuclei(diameter, **changes):
    look = {"shape": (8 * diameter,) * 2, "speed": diameter / 12, "blur": diameter / 22, "fade_rate": 0}
    return simulate("cells", 1, diameter=diameter, cells=10, frames=5, **look | changes)


def test_the_models_are_under_five_megabytes():
    assert BUNDLED.stat().st_size + BUNDLED_LINKING.stat().st_size < 5e6


@pytest.mark.parametrize("diameter", [9, 20, 64])
def test_the_size_of_nuclei_is_found_in_the_movie(diameter):
    movie, truth = nuclei(diameter)

    result = jointtrack.track(movie, truth=truth)

    assert result.recorder.notes["cell_diameter_px"] == pytest.approx(diameter, rel=0.2)
    assert result.scores["TRA"] > 0.95


def test_nuclei_that_are_soon_gone_still_give_their_size():
    frames = np.random.default_rng(0).normal(140, 7, (12, 320, 320))
    frames[:2] = nuclei(40, unevenness=0)[0].frames[:2]

    assert jointtrack.track(frames).recorder.notes["cell_diameter_px"] == pytest.approx(40, rel=0.2)


def test_masks_lend_their_calibration_to_a_movie_that_has_none(scene):
    masks = Movie(np.stack(list(scene[1].markers.values())), (0.5, 0.5), 60)

    table = jointtrack.track(scene[0].frames, masks=masks).table

    assert (table["area_um2"] == table["area_px"] / 4).all() and table["time_s"].max() == 13 * 60


def test_light_that_varies_by_more_than_the_cells_contrast_changes_little():
    movie, truth = nuclei(20)
    y, x = np.indices(movie.shape) / movie.shape[0]
    vignetted = movie.frames + 900 * (0.6 - (y - 0.4) ** 2 - (x - 0.5) ** 2)

    assert jointtrack.track(vignetted, truth=truth).scores["TRA"] > 0.95


@pytest.mark.parametrize("tracker", ["joint", "conservation"])
@pytest.mark.parametrize("look", [lambda frames: 1000 - frames, lambda frames: np.diff(frames, 1, -1) + 500])
def test_dark_or_shadowed_cells_are_refused_with_the_cure(look, tracker):
    with pytest.raises(jointtrack.InputError, match=r"does not look like bright nuclei.*masks=.*train"):
        jointtrack.track(look(nuclei(20)[0].frames.astype(float)), tracker=tracker)


def test_a_given_size_turns_the_refusal_into_a_warning(caplog):
    jointtrack.segment(1000 - nuclei(20)[0].frames, cell_diameter=20)

    assert "only partly like" in caplog.text


@pytest.mark.parametrize("noise", [0, 5])
def test_an_empty_well_has_no_cells(noise):
    frames = np.random.default_rng(0).normal(100, noise, (4, 150, 150))

    assert jointtrack.track(frames).table.empty


def test_a_dropped_frame_gets_no_cells_and_breaks_no_track():
    movie, truth = nuclei(20, division_rate=0)
    movie.frames[2] = 0

    table = jointtrack.track(movie).table

    assert table.query("frame == 2")["interpolated"].all()
    assert table["track_id"].nunique() <= len(np.unique(truth.lineage.label))


def test_masks_of_changing_shape_that_slide_over_the_edge_keep_their_tracks():
    changes = {"frames": 12, "shape": (128, 128), "cells": 14, "least_seen": 0, "flicker": 0.06}
    _, truth = simulate("cells", 3, **changes)

    scores = jointtrack.track(
        None, masks=np.stack(list(truth.markers.values())), truth=replace(truth, gold={})
    ).scores

    assert scores["LNK"] > 0.985


def test_cells_that_leave_the_field_do_not_live_on_along_its_edge():
    movie, truth = simulate("cells", seed=4, shape=(96, 96), frames=40, cells=4)

    assert jointtrack.track(movie, truth=truth).scores["AOGM_FP"] <= 10  # 49 with at_edge=0

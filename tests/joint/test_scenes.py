"""Whole movies, from pixels and with the bundled model, in which one frame alone misleads."""

import pytest

import jointtrack
from jointtrack.simulate import scenes
from jointtrack.simulate.cells import simulate

MISLEADING = {"merged_pair": "AOGM_NS", "split_cell": "AOGM_FP", "faint_cell": "AOGM_FN"}


def errors(scene, seed, **options):
    movie, truth = scenes.SCENES[scene](seed)
    return jointtrack.track(movie, truth=truth, **options).scores


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("scene", MISLEADING)
def test_feedback_mends_the_scene(scene, seed):
    assert errors(scene, seed)["AOGM"] == 0


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("scene", "error"), MISLEADING.items())
@pytest.mark.parametrize(
    "options", [{"feedback": False}, {"tracker.feedback_rounds": 0}], ids=["first", "fixed"]
)
def test_the_scene_is_wrong_without_feedback(scene, error, seed, options):
    assert errors(scene, seed, **options)[error] > 0


@pytest.mark.parametrize("seed", range(3))
def test_a_real_division_survives_feedback(seed):
    scores = errors("dividing_cell", seed)
    assert scores["AOGM"] == 0 and scores["BC(1)"] == 1


def test_tracks_go_on_across_a_blank_frame():
    frames = simulate("cells", seed=1)[0].frames[:16].copy()
    whole = jointtrack.track(frames).table["track_id"].nunique()
    frames[8] = 0

    assert jointtrack.track(frames).table["track_id"].nunique() <= whole + 2


def test_one_absurd_pixel_changes_little():
    frames = simulate("cells", seed=1)[0].frames[:4].astype("float32")
    cells = len(jointtrack.track(frames).table)
    frames[1, 5, 5] = 3e38

    assert abs(len(jointtrack.track(frames).table) - cells) <= 3

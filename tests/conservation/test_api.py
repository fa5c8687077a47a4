import json

import numpy as np
import pandas as pd
import pytest

import jointtrack
from jointtrack import InputError
from jointtrack.cli.command import main
from jointtrack.simulate.cells import simulate


def track(movie, model=None, **options):
    return jointtrack.track(movie, model, tracker="conservation", **options)


def test_masks_are_linked_without_a_model_and_keep_their_pixels(data, scene, tmp_path):
    main(["track", "--masks", str(data / "masks.tif"), "-o", str(tmp_path / "out"), "tracker=conservation"])

    table, run = pd.read_csv(tmp_path / "out/tracks.csv"), json.loads((tmp_path / "out/run.json").read_text())
    scores = jointtrack.evaluate(tmp_path / "out", data / "01_GT")
    assert (scores["AOGM"], scores["SEG"], scores["BC(1)"]) == (0, 1, 1)
    assert table[["p_object", "p_link", "p_division"]].isna().all(axis=None)
    assert sorted(table["input_label"]) == sorted(scene[1].lineage.label)
    assert run["solver"]["status"] == "solved" and 0 <= run["solver"]["gap"] <= 0.002


@pytest.mark.parametrize("with_model", [False, True])
def test_given_masks_are_cut_only_if_refine_is_set(with_model, stroked):
    movie, truth = simulate("merged_pair")
    masks, model = np.stack(list(truth.markers.values())), stroked if with_model else None
    masks[5:9][masks[5:9] == 2] = 1

    kept, refined = (
        track(movie, model, masks=masks, truth=truth, **{"tracker.refine": r}) for r in (False, True)
    )

    assert (kept.scores["AOGM_NS"], refined.scores["AOGM"]) == (4, 0)
    assert np.array_equal(kept.masks > 0, masks > 0) and np.array_equal(refined.masks > 0, masks > 0)
    assert sorted(refined.table.query("frame == 6")["input_label"]) == [1, 1, 3, 4]


def test_without_a_model_the_bundled_detector_finds_the_cells(scene):
    assert track(scene[0], truth=scene[1]).scores["TRA"] > 0.98


@pytest.mark.parametrize("frames", [1, 3])
@pytest.mark.parametrize("cells", [0, 1])
def test_empty_and_short_movies(frames, cells, stroked, tmp_path):
    masks = np.zeros((frames, 40, 40), np.uint16)
    masks[0, 10:20, 10:20] = 7 * cells

    result = track(None, masks=masks, axes="TYX")
    result.save(tmp_path / "out")

    assert len(result.table) == cells and track(0 * masks, stroked, axes="TYX").table.empty


def test_a_model_follows_another_magnification(stroked):
    movie, truth = simulate("three_in_a_blob")
    diameter = stroked.detector.settings.cell_diameter

    result = track(movie.frames.repeat(2, 1).repeat(2, 2), stroked, cell_diameter=2 * diameter)

    assert result.lineage.ctc_rows().tolist() == truth.lineage.ctc_rows().tolist()
    assert stroked.detector.settings.cell_diameter == diameter


def test_with_no_time_there_is_still_a_result_and_a_warning(scene, stroked, caplog):
    result = track(scene[0], stroked, truth=scene[1], **{"tracker.seconds": 0})

    assert result.recorder.solver["status"] == "deadline" and "ran out of time" in caplog.text
    assert result.scores["TRA"] > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tracker.max_count": 0}, "max_count=0"),
        ({"tracker.w_app": -1}, "w_app=-1"),
        ({"tracker.s_min": 9, "tracker.s_max": 8}, "s_max=8"),
        ({"tracker.d_max": 9, "max_step": 8}, "same limit"),
        ({"tracker.samples": 9}, "Unknown option tracker.samples"),
    ],
)
def test_bad_options_are_named(options, message, scene, stroked):
    with pytest.raises(InputError, match=message):
        track(scene[0], stroked, **options)

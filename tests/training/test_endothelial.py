from dataclasses import replace

import numpy as np
import pytest

import jointtrack
from jointtrack import InputError
from jointtrack.config import check, compose
from jointtrack.detect.detector import DetectorSettings
from jointtrack.detect.watershed import build_detector
from jointtrack.io.ctc import write_sequence
from jointtrack.simulate.cells import simulate
from jointtrack.training.data import load_sequences
from jointtrack.training.sequences import Annotated
from jointtrack.training.settings import TrainingSettings
from jointtrack.training.watershed_search import cheapest_setting, search_flooding

SMALL = {"shape": (112, 112), "frames": 8, "diameter": 18}


def test_search_takes_the_fewest_candidates_that_find_all_cells_that_can_be_found():
    counts = np.array([90, 40, 20, 10])
    jaccard = np.array([[0.9, 0.8, 0.3], [0.85, 0.75, 0.2], [0.9, 0.6, 0.3], [0.9, 0.0, 0.0]])

    assert cheapest_setting(counts, jaccard) == 1
    with pytest.raises(InputError, match="No flood finds"):
        cheapest_setting(counts, jaccard / 2)


def test_search_warns_if_most_cells_are_not_found(caplog):
    cheapest_setting(np.array([5]), np.array([[0.9, 0.1, 0.2]]))

    assert "only 1 of 3" in caplog.text


@pytest.mark.parametrize("dark", [True, False])
def test_search_sees_whether_cells_are_dark(dark, cpu):
    movie, truth = simulate("monolayer", **SMALL | {"frames": 1})
    movie = movie if dark else replace(movie, frames=1000 - movie.frames)
    detector = build_detector(DetectorSettings("watershed", {}, 2, 18, 18, 0.4, 0.2, 0.5))

    flooding = search_flooding(detector, [Annotated("01", movie, truth, [])], cpu)

    assert flooding.dark is dark and flooding.streak > 1 and flooding.smallest < 1 < flooding.largest


def test_experiment_trains_on_monolayers_without_a_folder():
    settings = check(TrainingSettings, compose("train", ["experiment=endothelial", "data.simulated=1"]))

    (sequence,) = load_sequences(settings.data, seed=0)

    assert (sequence.outlines(0) > 0).mean() > 0.98


def test_model_from_a_folder_tracks_another_monolayer(tmp_path):
    write_sequence(tmp_path / "data", "01", *simulate("monolayer", 0, **SMALL))
    brief = {"logistic_steps": 100, "steps": 0, "confidence": None}
    jointtrack.train(tmp_path / "data", experiment="endothelial", learner=brief, output=tmp_path / "run")
    movie, truth = simulate("monolayer", 1, **SMALL)

    result = jointtrack.track(movie, tmp_path / "run", truth=truth, divisions=False)

    assert result.scores["TRA"] > 0.85 and result.scores["SEG"] > 0.6
    assert not result.lineage.is_division().any()


def test_options_set_by_hand_are_refused(data):
    with pytest.raises(InputError, match="finds its options"):
        jointtrack.train(data, detector="watershed", **{"detector.options.streak": 3})

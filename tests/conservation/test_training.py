import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tifffile
import torch

import jointtrack
from jointtrack import InputError
from jointtrack.api.conservation import check_tracking, train_on_marks
from jointtrack.cli.command import main
from jointtrack.config import check, compose
from jointtrack.conservation.problem import WEIGHTS
from jointtrack.core.geometry import regions
from jointtrack.core.paths import CONF
from jointtrack.io.ctc import write_sequence
from jointtrack.io.marks import read_examples, read_strokes
from jointtrack.pipeline.conservation import Conservation
from jointtrack.pipeline.conservation_model import ConservationModel
from jointtrack.simulate.cells import simulate
from jointtrack.training.conservation.marks import marked_examples
from jointtrack.training.conservation.settings import Settings
from jointtrack.training.conservation.truth import Matched
from jointtrack.training.conservation.weights import errors, hinge
from jointtrack.training.conservation.weights_stage import clips

SMALL = {"shape": (112, 112), "frames": 12, "cells": 9, "division_rate": 0.03}
QUICK = {"detector.options.trees": 4, "data.held_back": 0}
POOR = {"w_det": 0.3, "w_tr": 4, "w_div": 0.3, "w_app": 0.5, "w_van": 0.5}  # they hardly heed the forests


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("conservation")
    for seed in (1, 2):
        write_sequence(root / "data", f"0{seed}", *simulate("cells", seed, **SMALL))
    return root


@pytest.fixture(scope="module")
def model(root):
    options = {"data.train": ["01"], "data.val": ["02"], **{f"tracker.{k}": v for k, v in POOR.items()}}
    return jointtrack.train(
        root / "data", experiment="conservation", steps=40, output=root / "run", **options, **QUICK
    )


@pytest.mark.parametrize(
    "file", sorted(CONF.glob("experiment/conservation*.yaml")), ids=lambda file: file.stem
)
def test_every_experiment_composes(file):
    assert check(Settings, compose("train", [f"experiment={file.stem}"])).detector.network == "forest"


def test_structured_learning_lowers_the_loss_on_unseen_movies(model, highs):
    tracker = Conservation(model, check_tracking(compose("track", ["tracker=conservation"])).tracker, highs)
    unseen = []
    for seed in range(3, 9):  # a single movie may be right under any weights
        movie, truth = simulate("cells", seed, **SMALL)
        matched = Matched.of(tracker.detect(model.detector.maps(movie), movie, range(12)), truth, 0)
        unseen += clips(matched, tracker.problem(matched.detected), 12)
    start = np.array([POOR[name] for name in WEIGHTS])

    for loss in (errors, hinge):
        assert loss(unseen, tracker.weights(), highs) < 0.95 * loss(unseen, start, highs)
    assert unseen[0].loss.energy(unseen[0].true) == 0


def test_a_run_leaves_a_model_of_plain_data_with_its_record(model, root):
    stored, run = (
        torch.load(root / "run/model.pt", weights_only=True),
        json.loads((root / "run/run.json").read_text()),
    )

    assert (stored["system"], stored["format"]) == ("conservation", 1) and any(
        (root / "run/tensorboard").iterdir()
    )
    assert run["training"]["held_back"]["TRA"] > 0.95 and run["training"]["weight_steps"] == 40
    assert set(model.classifiers) == {"counts", "divisions"}
    saved, held = (
        jointtrack.track(root / "data/02", m, tracker="conservation") for m in (root / "run", model)
    )
    assert saved.table.equals(held.table)


def test_a_sweep_job_keeps_the_detector_and_stores_its_parameters(model, root):
    options = {"init": root / "run", "stages": ["potentials"], "tracker.alpha": 7, "learner.steps": 0}

    again = jointtrack.train(root / "data", tracker="conservation", **{**options, "learner": "conservation"})

    assert torch.equal(again.detector.forest.limits, model.detector.forest.limits)
    assert again.parameters == model.parameters | {"alpha": 7}


def test_the_joint_tracker_can_use_the_forest(root, tmp_path):
    brief = {"learner": {"logistic_steps": 20, "confidence": None}, "data.train": ["01"], **QUICK}
    jointtrack.train(root / "data", detector="forest", steps=1, **brief).save(tmp_path / "model.pt")

    assert jointtrack.track(root / "data/02", tmp_path, truth=root / "data/02_GT").scores["TRA"] > 0.9


def test_strokes_and_examples_in_files_train_a_model(paint, tmp_path, capsys):
    movie, truth = simulate("merger_beside_division", seed=5)
    strokes = np.zeros(movie.frames.shape, np.uint8)
    strokes[6] = paint(truth.markers[6])
    for name, frames in {"movie": movie.frames, "strokes": strokes}.items():
        tifffile.imwrite(tmp_path / f"{name}.tif", frames, metadata={"axes": "TYX"})
    rows = [(t, y, x, 1, 0) for t in (1, 12) for y, x in regions(truth.markers[t])[2]]
    rows += [(6, 35, 47, 1, 1), (6, 65, 47, 2, None), (7, 65, 47, 2, None), (3, 92, 3, 1, None)]
    pd.DataFrame(rows, columns=["frame", "y", "x", "count", "divides"]).to_csv(tmp_path / "marks.csv")
    marks = [f"data.strokes={tmp_path}/strokes.tif", f"data.examples={tmp_path}/marks.csv"]

    main(
        ["train", str(tmp_path / "movie.tif"), "-o", str(tmp_path / "run"), "experiment=conservation", *marks]
    )

    printed = capsys.readouterr().out
    assert "counts from [0, 8, 2, 0, 0, 0] examples, divisions from [7, 1]" in printed and "row 11" in printed
    other, truth = simulate("merger_beside_division")
    assert jointtrack.track(other, tmp_path / "run", truth=truth, tracker="conservation").scores["AOGM"] == 0


@pytest.mark.parametrize(
    "text",
    [
        b"frame,y,x,count,divides\n1,2.5,3,2,\n0,4,5,,1\n",
        b'\xef\xbb\xbf"Frame";"Y";"X";"Count";"Divides";note\r\n1;2,5;3;2;;\xb5\r\n;;;;\r\n0;4;5;;TRUE;\r\n\r\n',
        "x\ty\tframe\tcount\tdivides\n3\t2.5\t1.0\t2\n5\t4\t0\t\tyes".encode("utf-16"),
    ],
)
def test_examples_are_read_as_spreadsheets_save_them(text, scene, tmp_path):
    (tmp_path / "marks.csv").write_bytes(text)

    table = read_examples(tmp_path / "marks.csv", scene[0], 5)

    assert table.fillna(-1).to_numpy().tolist() == [[1, 2.5, 3, 2, -1], [0, 4, 5, -1, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a table"),
        ("frame,y,x\n1,2,3", "count or divides"),
        ("frame,y,x,count\n", "No row"),
        ("frame,y,x,count\n1,2,3,1\n14,2,3,1", "Row 2 .* frame='14'"),
        ("frame,y,x,count\n1,2,3,6", "max_count"),
        ("frame,y,x,count\n1,2,5,3,1", "more values"),
        ("frame,y,x,count\n1,,3,1", "y=''"),
        ("frame,y,x,divides\n1,2,3,maybe", "divides='maybe'"),
    ],
)
def test_bad_examples_are_named(text, message, scene, tmp_path):
    (tmp_path / "marks.csv").write_text(text)

    with pytest.raises(InputError, match=message):
        read_examples(tmp_path / "marks.csv", scene[0], 5)


@pytest.mark.parametrize(
    ("strokes", "message"),
    [
        (np.zeros((14, 96, 96), int), r"values \[0\]"),
        (np.full((14, 96, 96), 255), r"values \[0, 255\]"),
        (np.ones((13, 96, 96), int), "have shape"),
        ({14: np.ones((96, 96), int)}, "frame 14"),
    ],
)
def test_bad_strokes_are_named(strokes, message, scene):
    with pytest.raises(InputError, match=message):
        read_strokes(strokes, scene[0])


def test_only_the_forest_learns_from_strokes(scene, paint):
    with pytest.raises(InputError, match="detector=forest"):
        train_on_marks(
            scene[0], {0: paint(scene[1].markers[0])}, detector="watershed", **{"detector.options": {}}
        )


def test_a_damaged_or_foreign_model_is_refused(stroked, tmp_path):
    replace(stroked, parameters={"alpha": -1}).save(tmp_path / "model.pt")

    with pytest.raises(InputError, match="not a whole"):
        ConservationModel.load(tmp_path)
    with pytest.raises(InputError, match="tracker=conservation"):
        jointtrack.Model.load(tmp_path)


def test_examples_of_mistakes_alone_are_refused():
    table = pd.DataFrame({"frame": 0, "y": 5, "x": [5, 9], "count": [0, 2], "divides": np.nan})

    with pytest.raises(jointtrack.InputError, match="count=1"):
        marked_examples(None, None, table)


def test_weights_that_do_worse_on_held_back_frames_are_dropped(model, root, monkeypatch):
    def errors(clips, weights, highs):
        return float(weights.tolist() != [POOR[name] for name in WEIGHTS])

    monkeypatch.setattr("jointtrack.training.conservation.weights_stage.errors", errors)
    options = {"data.train": ["01"], "data.val": ["02"], **{f"tracker.{k}": v for k, v in POOR.items()}}
    options |= {"init": root / "run", "stages": ["potentials"], "learner.lr": 0.5}

    again = jointtrack.train(root / "data", experiment="conservation", steps=10, **options)

    assert again.record["held_back_loss"]["errors"] == {"before": 0, "after": 1}
    assert {name: again.parameters[name] for name in WEIGHTS} == POOR
    assert model.record["learned_weights_kept"] and not again.record["learned_weights_kept"]


def test_a_run_that_is_out_of_time_still_gives_a_model(root, caplog):
    model = jointtrack.train(root / "data", experiment="conservation", minutes=1e-4, **QUICK)

    assert "weight_steps" not in model.record and "Raise minutes" in caplog.text


@pytest.mark.parametrize("shape", [(14, 96, 96), (14, 2, 96, 96)])
def test_strokes_may_have_the_channels_of_their_movie(shape, scene):
    strokes = np.zeros(shape, np.uint8)
    strokes[3].reshape(-1, 96, 96)[-1, 5, :2] = 1, 2

    found = read_strokes(strokes, scene[0], "TCYX", 1)

    assert list(found) == [3] and found[3][5, :3].tolist() == [1, 2, 0]

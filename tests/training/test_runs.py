import itertools
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import jointtrack
from jointtrack.config import check, compose
from jointtrack.io.ctc import write_sequence
from jointtrack.simulate import scenes
from jointtrack.simulate.cells import simulate
from jointtrack.training.data import load_sequences
from jointtrack.training.settings import TrainingSettings

TRAIN = Path(__file__).parents[2] / "train.py"
QUICK = {"learner.logistic_steps": 150, "learner.steps": 4, "learner.check_every": 2}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Two sequences in which only every other cell of every fifth frame is outlined."""
    root = tmp_path_factory.mktemp("data")
    for seed, name in enumerate(["01", "02"]):
        movie, truth = simulate("cells", seed)
        gold = {t: mask * (mask % 2) for t, mask in truth.gold.items() if t % 5 == 0}
        write_sequence(root, name, movie, replace(truth, gold=gold))
    return root


@pytest.fixture(scope="module")
def trained(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run") / "model"
    jointtrack.train(data, steps=250, output=folder, **{"data.train": ["01"]}, **QUICK)
    return folder


def train_script(*options):
    quick = [f"{key}={value}" for key, value in QUICK.items()]
    done = subprocess.run([sys.executable, TRAIN, *options, *quick], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def weights(model, part):
    return torch.cat([value.flatten() for value in getattr(model, part).state_dict().values()])


def test_partly_outlined_frames_teach_a_model_that_tracks_another_movie(data, trained):
    result = jointtrack.track(data / "02", trained)
    scores = jointtrack.evaluate(result, data / "02_GT")
    assert scores["TRA"] > 0.95 and scores["SEG"] > 0.8 and scores["BC(1)"] > 0.5


def test_tensorboard_has_losses_overlays_and_scores_beside_the_hyperparameters(trained):
    events = EventAccumulator(str(trained / "tensorboard")).Reload()
    wanted = {"detector/loss", "logistic/link", "potentials/held_back_loss", "held_back/TRA", "held_back/SEG"}
    wanted |= {"detector/held_back_loss", "sampler/energy", "sampler/acceptance"}
    assert wanted <= set(events.Tags()["scalars"])
    assert events.Tags()["images"] == ["detector/found_and_wanted"]
    hyperparameters = b"".join(events.PluginTagToContent("hparams").values())
    assert b"learner/lr" in hyperparameters and b"held_back/TRA" in hyperparameters


def test_a_sweep_over_the_potentials_reuses_the_detector_and_its_maps(data, trained, tmp_path):
    common = [
        f"data.root='{data}'",
        "data.train=['01']",
        f"init='{trained}/model.pt'",
        f"output='{tmp_path}'",
    ]
    train_script("-m", *common, "stages=[potentials]", "learner=neural,gaussian")
    first = jointtrack.Model.load(trained)
    for job, terms in [("0", "neural"), ("1", "gaussian")]:
        model = jointtrack.Model.load(tmp_path / job)
        assert model.potentials.settings.terms == terms and model.record["held_back"]["TRA"] > 0.9
        assert torch.equal(weights(model, "detector"), weights(first, "detector"))
        assert "detector" not in json.loads((tmp_path / job / "run.json").read_text())["seconds"]
        assert not (tmp_path / job / "maps").exists()


def test_steps_make_a_run_repeatable(data, trained):
    options = {"init": trained, "learner.optimizer": "line_search", "data.val": ["02"], **QUICK}
    one, other = (jointtrack.train(data, steps=20, **options) for _ in range(2))
    assert one.record["detector_steps"] == 20 and one.record["loss_decrease_steps"] == 4
    for part in ("detector", "potentials"):
        assert torch.equal(weights(one, part), weights(other, part))


def test_the_thesis_preset_learns(data):
    model = jointtrack.train(data, steps=200, experiment="thesis", **{"data.train": ["01"]}, **QUICK)

    assert model.detector.settings.network == "multiresolution" and model.confidence is None
    assert jointtrack.track(data / "02", model, truth=data / "02_GT", tracker="thesis").scores["TRA"] > 0.9


def test_minutes_end_the_detector_stage(data, trained, monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr("jointtrack.training.budget.time", SimpleNamespace(monotonic=lambda: next(ticks)))
    monkeypatch.setattr("jointtrack.training.run.time", SimpleNamespace(monotonic=lambda: next(ticks)))
    monkeypatch.setattr("jointtrack.api.time", SimpleNamespace(monotonic=lambda: next(ticks)))
    model = jointtrack.train(data, minutes=1, init=trained, stages=["detector"])
    assert 10 < model.record["detector_steps"] < 60  # the clock gains a second at each look


def test_no_stage_learns_from_held_back_frames(data, trained):
    settings = check(TrainingSettings, compose("train", values={"data.root": data, "data.train": ["01"]}))
    (sequence,) = load_sequences(settings.data, 0)
    hidden = [t for block in sequence.held_back for t in block]
    assert set(hidden) & set(sequence.outlined_frames)

    def learned(folder):
        options = {"data.train": ["01"], **QUICK, "learner.steps": 0}
        model = jointtrack.train(folder, steps=20, init=trained, **options)
        return torch.cat([weights(model, "detector"), weights(model, "potentials")])

    blanked = {t: mask * (t not in hidden) for t, mask in sequence.truth.gold.items()}
    write_sequence(
        other := trained.parent / "blanked", "01", sequence.movie, replace(sequence.truth, gold=blanked)
    )
    assert torch.equal(learned(data), learned(other))


def test_a_few_lonely_cells_still_teach_linking(trained, tmp_path):
    write_sequence(tmp_path, "01", *scenes.faint_cell(contrast=1))
    model = jointtrack.train(tmp_path, steps=1, init=trained, stages=["potentials"], **QUICK)
    movie, truth = simulate("cells", seed=5, frames=12)
    masks = np.stack(list(truth.gold.values()))
    assert model.record["true_divisions"] == 0
    assert jointtrack.track(movie, model, masks, truth=truth).scores["LNK"] > 0.97


def test_two_processes_train_one_detector(data, trained, tmp_path):
    common = [f"data.root='{data}'", f"init='{trained}'", f"output='{tmp_path}/out'", "stages=[detector]"]
    train_script(*common, "trainer=ddp", "trainer.devices=2", "device=cpu", "steps=10")
    before, after = jointtrack.Model.load(trained), jointtrack.Model.load(tmp_path / "out")
    assert after.record["detector_steps"] == 10
    assert not torch.equal(weights(before, "detector"), weights(after, "detector"))
    assert torch.equal(weights(before, "potentials"), weights(after, "potentials"))


def test_a_volume_with_thick_slices_is_learned(tmp_path):
    write_sequence(tmp_path, "01", *simulate("cells3d", seed=0))
    movie, truth = simulate("cells3d", seed=1)
    options = {"data.pixel_size": list(movie.pixel_size), "detector.options.widths": [8, 16], **QUICK}
    model = jointtrack.train(tmp_path, steps=200, **options)
    result = jointtrack.track(movie, model, truth=truth)
    assert result.scores["TRA"] > 0.85 and np.isfinite(result.table["z"]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data.train": ["03"]}, "no annotated sequence 03"),
        ({"data.train": [2]}, "must be text"),
        ({"data.train": ["01"], "data.val": ["01"]}, "not in data.val"),
        ({"stages": ["potentials"]}, "needs init"),
        ({"learner.potentials.features.link": ["colour"]}, "'colour' is not among the features"),
        ({"learner.speed": 1}, "Unknown option learner.speed"),
    ],
)
def test_a_bad_request_is_refused_before_training(data, tmp_path, options, message, monkeypatch):
    monkeypatch.delattr("jointtrack.training.run.train_detector")
    with pytest.raises(jointtrack.InputError, match=message):
        jointtrack.train(data, output=tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())
